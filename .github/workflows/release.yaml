name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      # Cosign signs with this workflow's identity, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - run: npm ci

      # A registry takes only lower-case names.
      - name: Check the tag, and name the image
        run: |
          repository="ghcr.io/${GITHUB_REPOSITORY,,}"
          npm run -s release -- "$repository" --tag "$GITHUB_REF_NAME" >/dev/null
          {
            echo "REPOSITORY=$repository"
            echo "CHARTS=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
            echo "VERSION=${GITHUB_REF_NAME#v}"
          } >>"$GITHUB_ENV"

      # Helm, Syft and Cosign read this login too.
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.REPOSITORY }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}

      - name: Make, sign and publish the release
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
          GH_TOKEN: ${{ github.token }}
          COSIGN_YES: "true"
        run: |
          files="$RUNNER_TEMP/release"
          npm run -s release -- "$REPOSITORY:$VERSION@$DIGEST" --out "$files"
          "$(npx tsx hack/tool.ts helm)" push "$files/net-portico-$VERSION.tgz" "oci://$CHARTS"
          cosign sign --recursive "$REPOSITORY@$DIGEST"
          cosign attest --type spdxjson --predicate "$files/net-portico.spdx.json" "$REPOSITORY@$DIGEST"
          cosign sign "$CHARTS/net-portico:$VERSION"
          cosign sign-blob --bundle "$files/SHA256SUMS.sigstore.json" "$files/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes "$files"/*
