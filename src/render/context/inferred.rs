//! Columns that are known without the adapter's own look-up: by name, and perhaps by type.

use std::sync::Arc;

use super::NodeScope;
use super::adapter_kind::AdapterKind;
use super::relation::Relation;
use crate::render::fault::{Fault, FaultCause};
use crate::render::introspect::{CacheFor, Question};
use crate::render::python::{Args, Py, Res, Value, list, object, ops, unsupported};
use crate::sql;
use crate::warehouse::Rows;
use crate::words::is_listed;

impl NodeScope {
    /// For a look-up of columns that has ended in `fault`, which stands if they are not known.
    pub(super) fn inferred_columns(self: &Arc<Self>, relation: &Relation, fault: Fault) -> Res {
        let adapter = self.setup().adapter;
        let is_out_of_reach =
            matches!(fault.cause, FaultCause::Offline) || adapter == AdapterKind::Other;
        let question = columns_question(relation).ok().filter(|_| is_out_of_reach);
        match question.map(|question| (self.run.ask)(question, CacheFor::Always)) {
            Some(Ok(Ok(found))) => self.partly_known_columns(found, &fault),
            _ => Err(fault),
        }
    }

    /// `found` answers `Question::Columns`. To ask a column for more than that is the fault `fault`.
    pub(super) fn partly_known_columns(&self, found: Rows, fault: &Fault) -> Res {
        let adapter = self.setup().adapter;
        let column = |row: Vec<Option<String>>| {
            let [name, data_type] = [0, 1].map(|at| row.get(at).cloned().flatten());
            let name = name.unwrap_or_default();
            let mark = Relation::new(self.setup(), Default::default()).quote_mark;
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

pub(super) fn columns_question(relation: &Relation) -> Res<Question> {
    let [database, Some(schema), Some(name)] = relation.path.clone() else {
        return Err(unsupported("looking up the columns of a relation that has no schema"));
    };
    Ok(Question::Columns(sql::Relation { database, schema, name }))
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
