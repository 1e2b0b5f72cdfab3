//! Finding and reading the project.
