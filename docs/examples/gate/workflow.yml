# A GitHub Actions job that checks the GPU coverage of a wheel. It needs no GPU and no CUDA toolkit.
name: GPU coverage
on: [push, pull_request]
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - name: Build the wheel
        run: pipx run build --wheel
      - name: Pascal and up, driver 535 and up
        uses: OWNER/gpuprobe@v1.1.0 # The repository that has gpuprobe's releases.
        with:
          binary: dist
          machines: cc>=pascal,driver>=535
          options: --junit=gpu-coverage.xml
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gpu-coverage
          path: gpu-coverage.xml
