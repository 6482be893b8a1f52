# `.ci/run` only type-checks and lints for macOS. This runs the README's two commands there.
name: macOS
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  demo-and-tests:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - run: brew install postgresql@17 git-crypt git-lfs
      - run: cargo run --locked --bin harness -- demo
      - run: cargo test --locked --workspace
