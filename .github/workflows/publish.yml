name: Publish the book
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: pages
jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      MFIF_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/cache@v6
        with:
          path: data
          key: data-${{ hashFiles('mfif_experiments/data/manifest.tsv') }}
          restore-keys: data-
      - name: Fetch the data, and build the book from it
        run: make publish
      - uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html
  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
