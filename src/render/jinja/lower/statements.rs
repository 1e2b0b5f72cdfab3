//! Lowering tags.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, CallArg, Expr, Stmt};

use super::Lowered;
use crate::render::fault::{Res, unsupported};
use crate::render::jinja::tokens::literal;

impl Lowered {
    pub(super) fn statement(&mut self, statement: &Stmt) -> Res<()> {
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
        self.put(if for_loop.recursive { "{{ " } else { "{% set next = " });
        self.expr(&for_loop.iter)?;
        self.at(span.start_line);
        self.put(if for_loop.recursive { "|recurse(" } else { "|loop_over(" });
        if for_loop.recursive {
            self.block(span, |out| {
                out.parameters.push("".into());
                out.turns(for_loop, "_")
            })?;
            self.put(",");
        }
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
        if for_loop.recursive {
            self.put(") }}");
            return Ok(());
        }
        self.put(") %}");
        self.turns(for_loop, "next")
    }

    /// Runs the `Loop` that the variable `source` holds.
    fn turns(&mut self, for_loop: &ast::ForLoop, source: &str) -> Res<()> {
        let state = format!("loop{}", self.scopes.len());
        self.put(&format!("{{% set {state} = {source} %}}"));
        self.put(&format!(
            "{{% for turn in forever %}}{{% if not {state}|advance %}}{{% break %}}{{% endif %}}"
        ));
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
    pub(super) fn captured(&mut self, filters: Option<&Expr>) -> Res<()> {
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
}
