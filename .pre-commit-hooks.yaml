# Both run the `backstitch` on PATH, as they need the project's own dbt, adapter and version of Backstitch.
- id: backstitch-snapshot
  name: SQL snapshots are up to date
  entry: backstitch snapshot --check
  language: system
  pass_filenames: false
  always_run: true

- id: backstitch-vendor
  name: Vendored files are up to date
  entry: backstitch vendor --check
  language: system
  pass_filenames: false
  always_run: true
