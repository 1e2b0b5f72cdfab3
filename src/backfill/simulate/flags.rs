//! The flags that name inputs and columns. A slip in one is an error, and is found before the last model's runs.

use super::options::ArrivalFlag;
use super::past::Past;
use crate::error::{Error, Result, nearest};
use crate::warehouse::{Column, find};

/// What the models so far have, of the things that a flag may name.
pub struct Named {
    /// How many models have not been looked at.
    left: usize,
    used_arrivals: Vec<ArrivalFlag>,
    columns: Vec<String>,
}

impl Named {
    pub fn among(models: usize) -> Self {
        Named { left: models, used_arrivals: Vec::new(), columns: Vec::new() }
    }

    /// Takes in the inputs and the `columns` of one more model.
    pub fn check(&mut self, past: &Past, columns: &[Column]) -> Result<()> {
        for flag in &past.options.arrivals {
            for input in past.inputs.all.iter().filter(|input| input.is_called(&flag.input)) {
                require_column(flag, &input.label(), &input.columns)?;
                self.used_arrivals.push(flag.clone());
            }
        }
        self.columns.extend(columns.iter().map(|column| column.name.clone()));
        self.left -= 1;
        if self.left > 0 {
            return Ok(());
        }
        past.options.compare.require_columns(self.columns.iter().map(String::as_str))?;
        let unused = past.options.arrivals.iter().find(|flag| !self.used_arrivals.contains(flag));
        let Some(ArrivalFlag { input, .. }) = unused else { return Ok(()) };
        let inputs: Vec<String> = past.inputs.all.iter().map(|input| input.label()).collect();
        Err(Error::failed(format!("--arrival names `{input}`, which no selected model reads"))
            .hint(format!("{} reads {}", past.node.label(), inputs.join(", "))))
    }
}

fn require_column(
    ArrivalFlag { column, .. }: &ArrivalFlag,
    input: &str,
    columns: &[Column],
) -> Result<()> {
    if column == "none" || find(columns, column.trim_matches(['"', '`'])).is_some() {
        return Ok(());
    }
    let hint = match nearest(column, columns.iter().map(|it| it.name.as_str())) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "name one of its columns, or `none`".into(),
    };
    Err(Error::failed(format!("--arrival names `{column}`, which {input} lacks")).hint(hint))
}
