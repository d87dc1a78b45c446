name: Test and publish

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency: ${{ github.workflow }}-${{ github.ref }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    env:
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make lint book test
      - if: matrix.python == '3.13'
        run: make test-pyodide OPENBLAS_NUM_THREADS=2
      - if: matrix.python == '3.13'
        name: Add the PDF to the site
        run: |
          .venv/bin/python -m book._ext pdf
          cp _build/*.pdf _build/html
      - if: matrix.python == '3.13'
        uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html

  publish:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
      - uses: actions/download-artifact@v4
        with:
          name: github-pages
      - name: Replace the notebooks branch, which Colab and Binder open
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tar -xf artifact.tar ./notebooks
          cd notebooks
          gh auth setup-git
          git init --quiet --initial-branch notebooks
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          # A notebook that a reader has saved installs the wheel of its own release.
          published=$(git ls-remote origin refs/heads/notebooks)
          if [ -n "$published" ]; then
            git fetch --quiet origin notebooks
            git archive --output ../earlier.tar FETCH_HEAD '*.whl'
            tar -xf ../earlier.tar --skip-old-files
          fi
          git add .
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Publish the notebooks of $GITHUB_SHA"
          git push --force origin notebooks
