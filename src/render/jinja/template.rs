//! A compiled model, macro or call block, and calling it.

use std::sync::Arc;

use minijinja::machinery::{ast::Stmt, parse};
use minijinja::value::Object;
use minijinja::{Environment, Value};

use super::lower::Lowered;
use super::{builtins, helpers, tokens};
use crate::render::fault::{Fault, FaultCause, Res, invalid, unsupported};
use crate::render::limits;
use crate::render::python::{Args, Py, object, record, tuple};

/// A macro has these only if it reads them.
pub const SPECIAL: [&str; 3] = ["caller", "kwargs", "varargs"];

/// The names that a template sees beside its own.
pub trait Globals: Send + Sync {
    fn get(self: Arc<Self>, name: &str) -> Option<Value>;
}

pub struct Template {
    environment: Environment<'static>,
    origin: String,
    lines: Vec<usize>,
    parameters: Vec<String>,
    /// Which of `SPECIAL` it takes.
    special: [bool; 3],
    blocks: Vec<Arc<Template>>,
    catches_return: bool,
}

/// dbt leaves text without any of these as it is, line endings included.
pub fn has_jinja(text: &str) -> bool {
    ["{{", "{%", "{#", "}}", "%}", "#}"].iter().any(|mark| text.contains(mark))
}

impl Template {
    /// `origin` is what faults name as the place of this source.
    pub fn model(origin: &str, source: &str) -> Res<Arc<Template>> {
        Template::compile(origin, source, false)
    }

    /// `source` is one `{% macro %}` block.
    pub fn of_macro(origin: &str, source: &str) -> Res<Arc<Template>> {
        Template::compile(origin, source, true)
    }

    fn compile(origin: &str, source: &str, is_macro: bool) -> Res<Arc<Template>> {
        let place = |mut fault: Fault, line| {
            fault.trace.push((origin.into(), line));
            fault
        };
        let source = tokens::respell(source).map_err(|fault| place(fault, 1))?;
        let tree = parse(&source, "", Default::default()).map_err(|error| {
            let line = error.line().unwrap_or(1);
            place(error.into(), line)
        })?;
        let mut lowered = Lowered::new(origin, 1);
        let Stmt::Template(tree) = &tree else { return Err(unsupported("this template")) };
        let definition = tree.children.iter().find_map(|child| match child {
            Stmt::Macro(definition) => Some(definition),
            _ => None,
        });
        match (is_macro, definition) {
            (true, Some(definition)) => lowered.callable(definition),
            (true, None) => Err(unsupported("calling this block")),
            (false, _) => lowered.body(&tree.children),
        }
        .map_err(|fault| place(fault, lowered.line()))?;
        if !is_macro {
            lowered.reads.clear();
        }
        Template::new(lowered, is_macro).map_err(|fault| place(fault, 1))
    }

    pub(super) fn new(lowered: Lowered, catches_return: bool) -> Res<Arc<Template>> {
        let Lowered { text, lines, origin, parameters, reads, blocks, .. } = lowered;
        let mut environment = helpers::environment();
        environment.add_template_owned("", text)?;
        let special =
            SPECIAL.map(|name| reads.contains(name) && !parameters.iter().any(|own| own == name));
        Ok(Arc::new(Template {
            environment,
            origin,
            lines,
            parameters,
            special,
            blocks,
            catches_return,
        }))
    }

    /// This template as a function.
    pub fn bind(self: &Arc<Self>, globals: Arc<dyn Globals>) -> Closure {
        Closure { template: self.clone(), globals, enclosed: Vec::new() }
    }

    fn variables(&self, mut args: Args) -> Res<Vec<(String, Option<Value>)>> {
        let mut positional = std::mem::take(&mut args.positional).into_iter();
        let mut bind =
            |name: &String| (name.clone(), positional.next().or_else(|| args.take(name)));
        let mut variables: Vec<_> = self.parameters.iter().map(&mut bind).collect();
        let [takes_caller, takes_kwargs, takes_varargs] = self.special;
        if takes_caller {
            variables.push(("caller".into(), args.take("caller")));
        }
        let name = self.origin.rsplit('.').next().unwrap_or_default();
        if takes_kwargs {
            variables.push(("kwargs".into(), Some(record(args.named))));
        } else if let Some((keyword, _)) = args.named.first() {
            return Err(invalid(format!(
                "`{name}` takes no argument `{keyword}`, or got it twice"
            )));
        }
        if takes_varargs {
            variables.push(("varargs".into(), Some(tuple(positional))));
        } else if positional.next().is_some() {
            return Err(invalid(format!(
                "too many arguments: `{name}` takes {}",
                self.parameters.len()
            )));
        }
        Ok(variables)
    }
}

#[derive(Clone)]
pub struct Closure {
    template: Arc<Template>,
    globals: Arc<dyn Globals>,
    /// The variables around a block. None is a parameter that was not passed.
    pub(super) enclosed: Vec<(String, Option<Value>)>,
}

impl Py for Closure {
    fn kind(&self) -> &'static str {
        "macro"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Res {
        let template = &self.template;
        let mut frame = self.clone();
        frame.enclosed.extend(template.variables(args)?);
        let result = limits::deeper(|| {
            let compiled = template.environment.get_template("")?;
            compiled.render(Value::from_object(Frame(frame))).map_err(|error| {
                let line =
                    error.line().and_then(|line| template.lines.get(line.checked_sub(1)?)).copied();
                let mut fault = Fault::from(error);
                fault.trace.push((template.origin.clone(), line.unwrap_or(1)));
                fault
            })
        });
        match result {
            Ok(text) => limits::fits(text.len()).map(|()| text.into()),
            Err(Fault { cause: FaultCause::Return(value), .. }) if template.catches_return => {
                Ok(value)
            }
            Err(fault) => Err(fault),
        }
    }
}

/// What minijinja asks for a name that the template has not set.
struct Frame(Closure);

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.template.origin)
    }
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        let Closure { template, globals, enclosed } = &self.0;
        let variable =
            |name: &str| enclosed.iter().rfind(|(own, _)| own == name).map(|(_, value)| value);
        if let Some(name) = key.strip_prefix('_') {
            return match variable(name) {
                Some(value) => value.clone(),
                None => globals.clone().get(name).or_else(|| builtins::get(name)),
            };
        }
        if let Some(name) = key.strip_prefix("lacks_") {
            return Some(variable(name)?.is_none().into());
        }
        let block = template.blocks.get(key.strip_prefix("block")?.parse::<usize>().ok()?)?;
        Some(object(block.bind(globals.clone())))
    }
}
