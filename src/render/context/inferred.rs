//! Columns that are known without a warehouse: by name, and perhaps by type.

use std::sync::Arc;

use super::Scope;
use super::relation::Relation;
use super::setup::AdapterKind;
use crate::render::fault::{Cause, Fault};
use crate::render::introspect::{Keep, Question};
use crate::render::python::{Args, Py, Res, Value, list, object, ops};
use crate::sql;
use crate::words::is_listed;

impl Scope {
    /// For a look-up of columns that has ended in `fault`, which stands if they are not known.
    pub(super) fn inferred_columns(self: &Arc<Self>, relation: &Relation, fault: Fault) -> Res {
        let adapter = self.setup().adapter;
        let is_out_of_reach =
            matches!(fault.cause, Cause::Offline) || adapter == AdapterKind::Other;
        let ([database, Some(schema), Some(name)], true) = (relation.path.clone(), is_out_of_reach)
        else {
            return Err(fault);
        };
        let question = Question::Columns(sql::Relation { database, schema, name });
        let Ok(Ok(found)) = (self.run.ask)(question, Keep::Always) else { return Err(fault) };
        let column = |row: Vec<Option<String>>| {
            let [name, data_type] = [0, 1].map(|at| row.get(at).cloned().flatten());
            let name = name.unwrap_or_default();
            let mark = if self.setup().target.adapter == "bigquery" { '`' } else { '"' };
            let make = |data_type: String| {
                let arguments = Args::of([Value::from(name.as_str()), data_type.into()]);
                ops::call(&super::column::class(adapter), arguments)
            };
            let typed = data_type.map(make).transpose()?;
            Ok(object(Inferred {
                quoted: format!("{mark}{name}{mark}"),
                name,
                typed,
                fault: fault.clone(),
            }))
        };
        Ok(list(found.rows.into_iter().map(column).collect::<Res<Vec<_>>>()?))
    }
}

struct Inferred {
    name: String,
    quoted: String,
    /// A `Column` of its type, without sizes.
    typed: Option<Value>,
    /// What it costs to ask for more than is known.
    fault: Fault,
}

const ABOUT_TYPES: &str = "is_string is_number is_float is_integer is_numeric string_size literal";

impl Inferred {
    fn typed(&self) -> Res<&Value> {
        self.typed.as_ref().ok_or_else(|| self.fault.clone())
    }
}

impl Py for Inferred {
    fn kind(&self) -> &'static str {
        "Column"
    }

    fn methods(&self) -> &'static str {
        ABOUT_TYPES
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        ops::call_method(self.typed()?, name, args)
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        match name {
            "name" | "column" => Ok(Some(self.name.as_str().into())),
            "quoted" => Ok(Some(self.quoted.as_str().into())),
            "dtype" | "data_type" => ops::attr(self.typed()?, name).map(Some),
            _ if is_listed(ABOUT_TYPES, name) => Ok(None),
            _ => Err(self.fault.clone()),
        }
    }

    fn equals(&self, _: &Value) -> Res<bool> {
        Err(self.fault.clone())
    }
}
