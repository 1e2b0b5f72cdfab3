//! `vendor` and `new`, and what they write, under real dbt.

mod vendor;
