# Publishes the image, the chart and the programs of a tag such as v0.1.0. docs/development.md has the settings.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      prefix: ${{ steps.names.outputs.prefix }}
      host: ${{ steps.names.outputs.host }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        env:
          PREFIX: ${{ vars.REGISTRY || format('ghcr.io/{0}', github.repository_owner) }}
        run: |
          version=$(yq .version deploy/chart/Chart.yaml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version"
            exit 1
          fi
          prefix=${PREFIX,,}
          {
            echo "version=$version"
            echo "prefix=${prefix%/}"
            echo "host=${prefix%%/*}"
          } >>"$GITHUB_OUTPUT"

  build:
    needs: names
    strategy:
      matrix:
        # Each builds natively. The older Ubuntu lets the programs run on an older glibc.
        include:
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.prefix }}/forebay:${{ needs.names.outputs.version }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the programs
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          cargo "+$rust" xtask dist --image "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: program-${{ matrix.arch }}
          path: target/dist/*
          if-no-files-found: error
      - name: Build the image, and run its programs
        run: |
          docker build --tag "$IMAGE-$ARCH" .
          docker run --rm "$IMAGE-$ARCH" --version
          for program in forebay-fs blkid findmnt losetup mdadm mke2fs mkfs.xfs mount; do
            docker run --rm --entrypoint "$program" "$IMAGE-$ARCH" -V
          done
      - uses: docker/login-action@v3
        with:
          registry: ${{ needs.names.outputs.host }}
          username: ${{ env.REGISTRY_USER }}
          password: ${{ needs.names.outputs.host == 'ghcr.io' && !vars.REGISTRY_USER && github.token || secrets.REGISTRY_PASSWORD }}
      - run: docker push "$IMAGE-$ARCH"

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      PREFIX: ${{ needs.names.outputs.prefix }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ needs.names.outputs.host }}
          username: ${{ env.REGISTRY_USER }}
          password: ${{ needs.names.outputs.host == 'ghcr.io' && !vars.REGISTRY_USER && github.token || secrets.REGISTRY_PASSWORD }}
      - name: Join the two images
        run: |
          image=$PREFIX/forebay:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Package the chart and the manifests, which name that image
        run: |
          yq --inplace '.image.repository = strenv(PREFIX) + "/forebay" | .image.tag = strenv(VERSION)' deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm template forebay "dist/forebay-$VERSION.tgz" --namespace default >dist/forebay.yaml
          helm push "dist/forebay-$VERSION.tgz" "oci://$PREFIX/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
