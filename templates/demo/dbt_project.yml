name: backstitch_demo
version: "1.0"
profile: backstitch_demo

vars:
  # Purchases are stamped in UTC, and the shop's days are Tokyo's.
  append_diff_timezone: Asia/Tokyo

flags:
  send_anonymous_usage_stats: false
