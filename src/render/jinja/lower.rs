//! The second pass: prints a template back with every operation as a call of one of our helpers,
//! so that minijinja runs the control flow and `python` decides what values do.
//!
//! A name of the user's gets a leading `_`, clear of minijinja's own `loop` and `self`. Call blocks
//! and loop conditions become templates of their own, as they are called from outside this one.

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Stmt, UnaryOpKind};

use super::template::{SPECIAL, Template};
use super::tokens::literal;
use crate::render::fault::{Res, unsupported};
use crate::render::python::repr;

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
    scopes: Vec<Scope>,
}

/// A body with variables of its own.
#[derive(Default)]
struct Scope {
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
        let scopes = vec![Scope::default()];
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
        self.scopes.push(Scope { start: self.text.len(), is_loop, ..Scope::default() });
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

    fn statement(&mut self, statement: &Stmt) -> Res<()> {
        match statement {
            Stmt::Template(template) => self.body(&template.children)?,
            Stmt::EmitRaw(raw) => self.text.extend(["{{ ", &literal(raw.raw), "|str }}"]),
            Stmt::EmitExpr(emit) => {
                self.put("{{ ");
                self.expr(&emit.expr)?;
                self.at(emit.span().start_line);
                self.put("|str }}");
            }
            Stmt::IfCond(branch) => {
                self.put("{% if ");
                self.expr(&branch.expr)?;
                self.put(" %}");
                self.scopes.last_mut().into_iter().for_each(|scope| scope.open_ifs += 1);
                self.body(&branch.true_body)?;
                let is_elif = matches!(branch.false_body[..], [Stmt::IfCond(_)]);
                self.put(if is_elif { "{% el" } else { "{% else %}" });
                let start = self.text.len();
                self.body(&branch.false_body)?;
                self.scopes.last_mut().into_iter().for_each(|scope| scope.open_ifs -= 1);
                match is_elif {
                    true => self.text.replace_range(start..start + "{% ".len(), ""),
                    false => self.put("{% endif %}"),
                }
            }
            Stmt::ForLoop(for_loop) => self.for_loop(for_loop, for_loop.span())?,
            Stmt::Set(set) => self.assign(&set.target, |out| out.expr(&set.expr))?,
            Stmt::SetBlock(block) => {
                self.capture(&block.body)?;
                self.assign(&block.target, |out| out.captured(block.filter.as_ref()))?;
            }
            Stmt::FilterBlock(block) => {
                self.capture(&block.body)?;
                self.put("{{ ");
                self.captured(Some(&block.filter))?;
                self.put("|text }}");
            }
            Stmt::WithBlock(block) => {
                self.put("{% with values = [");
                for (_, value) in &block.assignments {
                    self.expr(value)?;
                    self.put(",");
                }
                self.put("] %}");
                self.scoped(false, |out| {
                    for (at, (target, _)) in block.assignments.iter().enumerate() {
                        out.assign_from(target, &format!("values[{at}]"))?;
                    }
                    out.body(&block.body)
                })?;
                self.put("{% endwith %}");
            }
            Stmt::CallBlock(block) => {
                self.put("{{ ");
                self.call(&block.call, block.call.span(), Some(&block.macro_decl))?;
                self.put("|text }}");
            }
            Stmt::Do(statement) => {
                for argument in &statement.call.args {
                    let CallArg::Pos(value) = argument else {
                        return Err(unsupported("this `do`"));
                    };
                    self.put("{% set done = ");
                    self.expr(value)?;
                    self.put(" %}");
                }
            }
            Stmt::Break(_) | Stmt::Continue(_)
                if self.scopes.last().is_some_and(|scope| scope.is_loop) =>
            {
                self.put(if matches!(statement, Stmt::Break(_)) {
                    "{% break %}"
                } else {
                    "{% continue %}"
                });
            }
            // dbt renames a macro that is defined here, so that nothing can call it.
            Stmt::Macro(_) => {}
            _ => return Err(unsupported("this tag")),
        }
        Ok(())
    }

    fn for_loop(&mut self, for_loop: &ast::ForLoop, span: Span) -> Res<()> {
        if for_loop.recursive {
            return Err(unsupported("a recursive loop"));
        }
        let state = format!("loop{}", self.scopes.len());
        self.put(&format!("{{% set {state} = "));
        self.expr(&for_loop.iter)?;
        self.at(span.start_line);
        self.put("|loop_over(");
        if let Some(condition) = &for_loop.filter_expr {
            self.block(span, |out| {
                out.parameters.push("".into());
                out.assign_from(&for_loop.target, "_")?;
                out.put("{% if ");
                out.expr(condition)?;
                out.put(" %}y{% endif %}");
                Ok(())
            })?;
        }
        self.put(&format!(") %}}{{% for turn in forever %}}{{% if not {state}|advance %}}{{% break %}}{{% endif %}}"));
        self.scoped(true, |out| {
            out.put(&format!("{{% set _loop = {state} %}}"));
            out.assign_from(&for_loop.target, &format!("{state}|current"))?;
            out.body(&for_loop.body)
        })?;
        if for_loop.else_body.is_empty() {
            self.put("{% endfor %}");
            return Ok(());
        }
        // Jinja2 runs `else` unless some turn reached the end of the body.
        self.put(&format!("{{% set done = {state}|finish_turn %}}{{% endfor %}}"));
        self.put(&format!("{{% if not {state}|finished_a_turn %}}{{% with %}}"));
        self.scoped(false, |out| out.body(&for_loop.else_body))?;
        self.put("{% endwith %}{% endif %}");
        Ok(())
    }

    fn capture(&mut self, body: &[Stmt]) -> Res<()> {
        self.put("{% set captured %}{% with %}");
        self.scoped(false, |out| out.body(body))?;
        self.put("{% endwith %}{% endset %}");
        Ok(())
    }

    /// The text of the block just captured, through its filters.
    fn captured(&mut self, filters: Option<&Expr>) -> Res<()> {
        filters.map(|filters| self.expr(filters)).unwrap_or_else(|| {
            self.put("captured|str");
            Ok(())
        })
    }

    fn assign_from(&mut self, target: &Expr, value: &str) -> Res<()> {
        self.assign(target, |out| {
            out.put(value);
            Ok(())
        })
    }

    fn assign(&mut self, target: &Expr, value: impl FnOnce(&mut Self) -> Res<()>) -> Res<()> {
        let parts = format!("parts{}", target.span().start_offset);
        match target {
            Expr::Var(name) => self.text.extend(["{% set _", name.id, " = "]),
            _ => self.text.extend(["{% set ", &parts, " = "]),
        }
        value(self)?;
        match target {
            Expr::Var(name) => {
                self.put(" %}");
                self.declare(name.id);
            }
            Expr::GetAttr(member) => {
                self.helper(target.span(), "store", member.name);
                self.finish([&member.expr])?;
                self.put(" %}");
            }
            Expr::List(targets) => {
                self.at(target.span().start_line);
                self.put(&format!("|unpack({}) %}}", targets.items.len()));
                for (at, target) in targets.items.iter().enumerate() {
                    self.assign_from(target, &format!("{parts}[{at}]"))?;
                }
            }
            _ => return Err(unsupported("this assignment")),
        }
        Ok(())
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

    /// Prints how each argument is passed, as one string, and then their values.
    fn arguments(
        &mut self,
        arguments: &[CallArg],
        caller: Option<&ast::Spanned<ast::Macro>>,
    ) -> Res<()> {
        let (shapes, values): (Vec<&str>, Vec<&Expr>) = arguments
            .iter()
            .map(|argument| match argument {
                CallArg::Pos(value) => ("", value),
                CallArg::Kwarg(name, value) => (*name, value),
                CallArg::PosSplat(value) => ("*", value),
                CallArg::KwargSplat(value) => ("**", value),
            })
            .unzip();
        self.put(",\"");
        shapes
            .into_iter()
            .chain(caller.map(|_| "caller"))
            .for_each(|shape| self.text.extend([shape, ","]));
        self.put("\"");
        for value in values {
            self.put(",");
            self.expr(value)?;
        }
        if let Some(caller) = caller {
            self.put(",");
            self.block(caller.span(), |out| out.callable(caller))?;
        }
        self.put(")");
        Ok(())
    }

    fn call(
        &mut self,
        call: &ast::Call,
        span: Span,
        caller: Option<&ast::Spanned<ast::Macro>>,
    ) -> Res<()> {
        let (subject, helper, name) = match &call.expr {
            Expr::GetAttr(method) => (&method.expr, "method", method.name),
            Expr::Var(name) => (&call.expr, "call", name.id),
            callee => (callee, "call", ""),
        };
        self.expr(subject)?;
        self.helper(span, helper, name);
        self.arguments(&call.args, caller)
    }

    /// Prints `parts` in parentheses, with one of minijinja's own operators before each.
    fn native<'a>(&mut self, parts: impl IntoIterator<Item = (&'a str, &'a Expr<'a>)>) -> Res<()> {
        self.put("(");
        for (word, part) in parts {
            self.put(word);
            self.expr(part)?;
        }
        self.put(")");
        Ok(())
    }

    fn expr(&mut self, expr: &Expr) -> Res<()> {
        let span = expr.span();
        match expr {
            Expr::Var(name) => {
                self.at(span.start_line);
                self.read(name.id);
            }
            Expr::Const(constant) => self.put(&match constant.value.as_str() {
                Some(text) => literal(text),
                None => Some(repr(&constant.value)?)
                    .filter(|text| text != "inf" && text != "Undefined")
                    .ok_or_else(|| unsupported("so large a number"))?,
            }),
            Expr::List(list) => self.literal("list", span, &list.items)?,
            Expr::Tuple(tuple) => self.literal("tuple", span, &tuple.items)?,
            Expr::Map(map) => self.literal(
                "dict",
                span,
                map.keys.iter().zip(&map.values).flat_map(<[_; 2]>::from),
            )?,
            Expr::GetAttr(member) => {
                self.expr(&member.expr)?;
                self.helper(span, "attr", member.name);
                self.finish([])?;
            }
            Expr::GetItem(member) => {
                self.expr(&member.expr)?;
                self.helper(span, "item", "");
                self.finish([&member.subscript_expr])?;
            }
            Expr::Slice(slice) => {
                self.expr(&slice.expr)?;
                self.helper(span, "slice", "");
                for bound in [&slice.start, &slice.stop, &slice.step] {
                    self.put(if bound.is_some() { "," } else { ",none" });
                    bound.iter().try_for_each(|bound| self.expr(bound))?;
                }
                self.put(")");
            }
            Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => {
                self.native([("not ", &unary.expr)])?
            }
            Expr::UnaryOp(unary) => {
                self.expr(&unary.expr)?;
                self.helper(span, "negate", "");
                self.finish([])?;
            }
            Expr::BinOp(binary) => match operator(binary.op) {
                ("", word) => self.native([("", &binary.left), (word, &binary.right)])?,
                (helper, operator) => {
                    self.expr(&binary.left)?;
                    self.helper(binary.right.span(), helper, operator);
                    self.finish([&binary.right])?;
                }
            },
            Expr::Compare(chain) => {
                self.put("(");
                let mut left = &chain.expr;
                for link in &chain.ops {
                    let start = self.text.len();
                    self.expr(left)?;
                    // A value in the middle is worked out twice, which only a call could tell.
                    if !std::ptr::eq(left, &chain.expr)
                        && ["|call(", "|method("]
                            .iter()
                            .any(|call| self.text[start..].contains(call))
                    {
                        return Err(unsupported("a call in the middle of a chain of comparisons"));
                    }
                    self.helper(span, "compare", comparison(link.op));
                    self.finish([&link.expr])?;
                    self.put(" and ");
                    left = &link.expr;
                }
                self.put("true)");
            }
            Expr::IfExpr(choice) => {
                self.put("(");
                self.expr(&choice.true_expr)?;
                self.put(" if ");
                self.expr(&choice.test_expr)?;
                self.put(if choice.false_expr.is_some() { " else " } else { " else undefined" });
                choice.false_expr.iter().try_for_each(|otherwise| self.expr(otherwise))?;
                self.put(")");
            }
            Expr::Filter(filter) => {
                self.captured(filter.expr.as_ref())?;
                self.helper(span, "filter", filter.name);
                self.arguments(&filter.args, None)?;
            }
            Expr::Test(test) => {
                self.expr(&test.expr)?;
                self.helper(span, "test", test.name);
                self.arguments(&test.args, None)?;
            }
            Expr::Call(call) => self.call(call, span, None)?,
        }
        Ok(())
    }

    fn literal<'a>(
        &mut self,
        kind: &str,
        span: Span,
        items: impl IntoIterator<Item = &'a Expr<'a>>,
    ) -> Res<()> {
        self.put("[");
        for item in items {
            self.expr(item)?;
            self.put(",");
        }
        self.put("]");
        self.helper(span, "literal", kind);
        self.finish([])
    }
}

/// The helper for an operator, if it needs one, and how it is written.
fn operator(kind: BinOpKind) -> (&'static str, &'static str) {
    match kind {
        BinOpKind::ScAnd => ("", " and "),
        BinOpKind::ScOr => ("", " or "),
        BinOpKind::Eq => ("compare", "=="),
        BinOpKind::Ne => ("compare", "!="),
        BinOpKind::Lt => ("compare", "<"),
        BinOpKind::Lte => ("compare", "<="),
        BinOpKind::Gt => ("compare", ">"),
        BinOpKind::Gte => ("compare", ">="),
        BinOpKind::In => ("compare", "in"),
        BinOpKind::Add => ("binary", "+"),
        BinOpKind::Sub => ("binary", "-"),
        BinOpKind::Mul => ("binary", "*"),
        BinOpKind::Div => ("binary", "/"),
        BinOpKind::FloorDiv => ("binary", "//"),
        BinOpKind::Rem => ("binary", "%"),
        BinOpKind::Pow => ("binary", "**"),
        BinOpKind::Concat => ("binary", "~"),
    }
}

fn comparison(kind: CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
