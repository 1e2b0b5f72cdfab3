//! Jinja2 as dbt sets it up, on minijinja: [`tokens`] respells the source, [`lower`] rewrites its
//! operations as calls of [`helpers`], and [`template`] runs each macro as a template of its own.

mod builtins;
mod filters;
mod helpers;
mod loops;
mod lower;
mod predicates;
mod template;
mod tokens;

pub use self::template::{Globals, Template, has_jinja};
