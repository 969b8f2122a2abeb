# Builds the packages of every platform. A tag like v0.1.0 also publishes them; a run by hand does not.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  UV_PACKAGE: uv==0.14.0

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET_TRIPLE: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: |
          if ! grep -qF "version = \"${GITHUB_REF_NAME#v}\"" <(grep '^version' Cargo.toml); then
            echo "::error::$GITHUB_REF_NAME is not the version in Cargo.toml"
            exit 1
          fi
      - name: Install the tools
        run: |
          rust=$(grep '^rust-version' Cargo.toml | cut -d '"' -f 2)
          rustup toolchain install "$rust" --profile minimal --target "$TARGET_TRIPLE" --no-self-update
          echo "RUSTUP_TOOLCHAIN=$rust" >>"$GITHUB_ENV"
          python -m pip install "$UV_PACKAGE"
      - name: Build
        run: uv run cli/packaging/build.py --target "$TARGET_TRIPLE"
      - name: Install the wheel and the npm package, and run each
        run: |
          cp -R target/dist "$RUNNER_TEMP/dist"
          cd "$RUNNER_TEMP/dist"
          uvx --from ./*.whl mcploop --version
          npm install --global --offline ./*.tgz
          mcploop --version
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: target/dist/mcploop-*
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: release
    permissions:
      contents: write
      # PyPI takes this job's identity in place of a token.
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      # Every platform has packed the npm launcher. That of x86-64 Linux comes last, and stays.
      - name: Gather the files
        run: |
          mkdir dist
          for folder in built/*; do cp "$folder"/* dist; done
          cd dist
          sha256sum mcploop-* >SHA256SUMS
      - name: Publish to PyPI
        run: |
          python -m pip install "$UV_PACKAGE"
          uv publish --trusted-publishing always dist/*.whl
      # The launcher goes last, so that nobody installs it without a binary. A second run of the job
      # leaves out what the first has published.
      - name: Publish to npm
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          version=${GITHUB_REF_NAME#v}
          for file in ./dist/mcploop-*-"$version".tgz "./dist/mcploop-$version.tgz"; do
            name=$(basename "$file" "-$version.tgz")
            npm view "$name@$version" version 2>/dev/null || npm publish "$file"
          done
      - name: Publish the files on GitHub
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
