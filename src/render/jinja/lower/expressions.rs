//! Lowering expressions. Each is printed as a chain of filters, so it needs no parentheses.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};

use super::Lowered;
use crate::render::fault::{Res, unsupported};
use crate::render::jinja::tokens::literal;
use crate::render::python::repr;

impl Lowered {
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

    pub(super) fn call(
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

    pub(super) fn expr(&mut self, expr: &Expr) -> Res<()> {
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
