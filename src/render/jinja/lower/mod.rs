//! The second pass: prints a template back with every operation as a call of one of our helpers,
//! so that minijinja runs the control flow and `python` decides what values do.
//!
//! A name of the user's gets a leading `_`, clear of minijinja's own `loop` and `self`. Call blocks
//! and loop conditions become templates of their own, as they are called from outside this one.

mod expressions;
mod statements;

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, Expr, Stmt};

use super::template::{SPECIAL, Template};
use crate::render::fault::{Res, unsupported};

#[derive(Default)]
pub struct Lowered {
    pub text: String,
    /// For each line of `text`, the line of the user's code.
    pub lines: Vec<usize>,
    pub origin: String,
    pub parameters: Vec<String>,
    /// The names that it reads.
    pub reads: BTreeSet<String>,
    pub blocks: Vec<Arc<Template>>,
    scopes: Vec<VariableScope>,
}

/// A body with variables of its own.
#[derive(Default)]
struct VariableScope {
    start: usize,
    is_loop: bool,
    open_ifs: usize,
    /// Read or set directly in it so far.
    seen: BTreeSet<String>,
    /// Read so far by the bodies inside it.
    read_inside: BTreeSet<String>,
}

impl Lowered {
    pub fn new(origin: &str, line: usize) -> Self {
        let scopes = vec![VariableScope::default()];
        Lowered { origin: origin.into(), lines: vec![line], scopes, ..Lowered::default() }
    }

    pub fn line(&self) -> usize {
        self.lines.last().copied().unwrap_or(1)
    }

    fn put(&mut self, text: &str) {
        self.text += text;
    }

    /// Marks what follows, which must be inside a tag, as coming from `line`.
    fn at(&mut self, line: impl Into<usize>) {
        let line = line.into();
        if line != self.line() {
            self.text.push('\n');
            self.lines.push(line);
        }
    }

    /// Opens a call of a helper on the value just printed.
    fn helper(&mut self, span: Span, name: &str, first: &str) {
        self.at(span.start_line);
        self.text.extend(["|", name, "(\"", first, "\""]);
    }

    fn finish<'a>(&mut self, operands: impl IntoIterator<Item = &'a Expr<'a>>) -> Res<()> {
        for operand in operands {
            self.put(",");
            self.expr(operand)?;
        }
        self.put(")");
        Ok(())
    }

    fn read(&mut self, name: &str) {
        self.text.extend(["_", name]);
        if let Some((inner, outer)) = self.scopes.split_last_mut()
            && inner.seen.insert(name.into())
        {
            self.reads.insert(name.into());
            outer.iter_mut().for_each(|scope| scope.read_inside.extend([name.into()]));
        }
    }

    fn declare(&mut self, name: &str) {
        let is_known = self.scopes.iter().any(|scope| scope.seen.contains(name));
        let Some(scope) = self.scopes.last_mut() else { return };
        // Jinja2 hides a global from the start of a body that goes on to set the same name.
        if !is_known && scope.open_ifs == 0 && scope.read_inside.contains(name) {
            self.text.insert_str(scope.start, &format!("{{% set _{name} = undefined %}}"));
        }
        scope.seen.insert(name.into());
    }

    fn scoped(&mut self, is_loop: bool, inner: impl FnOnce(&mut Self) -> Res<()>) -> Res<()> {
        self.scopes.push(VariableScope {
            start: self.text.len(),
            is_loop,
            ..VariableScope::default()
        });
        inner(self)?;
        self.scopes.pop();
        Ok(())
    }

    /// The body of a macro or of a call block.
    pub fn callable(&mut self, definition: &ast::Macro) -> Res<()> {
        for parameter in &definition.args {
            let Expr::Var(parameter) = parameter else { return Err(unsupported("this parameter")) };
            self.parameters.push(parameter.id.into());
            self.declare(parameter.id);
        }
        let optional =
            self.parameters[self.parameters.len() - definition.defaults.len()..].to_vec();
        for (name, default) in optional.iter().zip(&definition.defaults) {
            self.put(&format!("{{% if lacks_{name} %}}{{% set _{name} = "));
            self.expr(default)?;
            self.put(" %}{% endif %}");
        }
        self.body(&definition.body)
    }

    pub fn body(&mut self, statements: &[Stmt]) -> Res<()> {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    /// A template of its own, as a function that sees the variables here as they now are.
    fn block(&mut self, span: Span, fill: impl FnOnce(&mut Self) -> Res<()>) -> Res<()> {
        let mut inner = Lowered::new(&self.origin, span.start_line.into());
        fill(&mut inner)?;
        self.put(&format!("block{}|enclose(", self.blocks.len()));
        self.scoped(false, |out| {
            for name in &inner.reads {
                out.text.extend(["\"", name, "\","]);
                out.read(name);
                out.put(",");
            }
            Ok(())
        })?;
        self.put(")");
        if inner.parameters == [""] {
            inner.reads.retain(|name| !SPECIAL.contains(&name.as_str()));
        }
        self.blocks.push(Template::new(inner, false)?);
        Ok(())
    }
}
