<% import 'workflows/shared.yml' as shared %>
# Rebuilds a table's history. If a run stops, start it again with the same inputs to resume.
name: Backstitch backfill

on:
  workflow_dispatch:
    inputs:
      model:
        description: Model
        required: true
      from:
        description: Start date, as in 2024-01-01
        required: true
      period:
        description: Length of a chunk, as in 10d, 1w or 1M
        default: 10d
        required: true
      threads:
        description: Chunks to run at once
        default: "1"
        required: true
      outside:
        description: If the table has rows outside the range
        type: choice
        options: [stop, keep, drop]
        default: stop

permissions: {}

concurrency:
  group: backstitch-backfill-${{ inputs.model }}
  cancel-in-progress: false

<< shared.settings() >>

jobs:
  backfill:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
<< shared.install() >>

      # Inputs reach the shell through env, so they stay text.
      - name: Backfill
        env:
          MODEL: ${{ inputs.model }}
          FROM: ${{ inputs.from }}
          PERIOD: ${{ inputs.period }}
          THREADS: ${{ inputs.threads }}
          OUTSIDE: ${{ inputs.outside }}
        run: |
          options=(--from="$FROM" --period="$PERIOD" --threads="$THREADS")
          case "$OUTSIDE" in keep | drop) options+=(--outside "$OUTSIDE") ;; esac
          backstitch backfill --target "$DBT_TARGET" "${options[@]}" --yes -- "$MODEL"
