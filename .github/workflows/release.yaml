# Builds every file of a release with the targets in docs/development.md. A tag also gets a draft release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  portable:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Refuse a tag that is not this version
        if: github.ref_type == 'tag'
        run: grep -Fx "__version__ = \"${GITHUB_REF_NAME#v}\"" agent/__init__.py
      - run: make wheel
      - run: make chart-archive
      - run: make bundle BUNDLE_ARCH=amd64
      - run: make bundle BUNDLE_ARCH=arm64
      - uses: actions/upload-artifact@v4
        with: {name: part-portable, path: dist, if-no-files-found: error}

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install --yes buildah qemu-user-static
      - run: make image
      - uses: actions/upload-artifact@v4
        with: {name: part-image, path: dist, if-no-files-found: error}

  # A package fits one architecture and one minor version of Python.
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        system: ["debian:12", "debian:13", "ubuntu:24.04"]
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.system }}
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates dpkg-dev make python3-venv
        env: {DEBIAN_FRONTEND: noninteractive}
      - uses: actions/checkout@v4
      - run: make deb
      - name: Name it for its system
        env:
          SYSTEM: ${{ matrix.system }}
        run: for file in dist/*.deb; do mv "$file" "${file%.deb}_$(echo "$SYSTEM" | tr -d :).deb"; done
      - uses: actions/upload-artifact@v4
        with:
          name: part-package-${{ strategy.job-index }}
          path: dist
          if-no-files-found: error

  release:
    needs: [portable, image, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: part-*, path: dist, merge-multiple: true}
      - run: make checksums
      - uses: actions/upload-artifact@v4
        with: {name: release, path: dist}
      - if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/*
