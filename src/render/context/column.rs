//! dbt's `Column`, with each adapter's differences.

use super::adapter_kind::AdapterKind;
use super::adapter_kind::AdapterKind::{
    Athena, BigQuery, Databricks, DuckDb, Other, Postgres, Redshift, Snowflake, Trino,
};
use crate::render::python::{
    Args, Module, Py, Res, Value, as_int, as_str, cast, function, given, invalid, none, object,
    ops, to_str, tuple, unsupported,
};
use crate::words::is_listed;

#[derive(Clone)]
struct ColumnObject {
    adapter: AdapterKind,
    name: Value,
    dtype: String,
    char_size: Option<Value>,
    precision: Option<Value>,
    scale: Option<Value>,
}

const CLASS_METHODS: &str = "translate_type create string_type numeric_type from_description";

/// `api.Column`
pub fn class(adapter: AdapterKind) -> Value {
    let member = move |name: &str| {
        let name = name.to_owned();
        is_listed(CLASS_METHODS, &name)
            .then(|| function(move |args| class_method(adapter, &name, args)))
    };
    object(Module {
        name: "api.Column",
        member,
        construct: Some(function(move |args| class_method(adapter, "", args))),
    })
}

pub fn translate_type(adapter: AdapterKind, label: &str) -> String {
    match (label.to_uppercase().as_str(), adapter) {
        ("LONG", Databricks) => "bigint",
        (_, Databricks) => return label.to_lowercase(),
        ("STRING", Trino) | ("STRING" | "TEXT", Athena) => "VARCHAR",
        ("TEXT", BigQuery) => "STRING",
        ("FLOAT", BigQuery) => "FLOAT64",
        ("INTEGER", BigQuery) => "INT64",
        ("FLOAT", Trino) => "DOUBLE",
        ("STRING", DuckDb | Postgres | Redshift | Snowflake) => "TEXT",
        _ => label,
    }
    .into()
}

fn string_type(adapter: AdapterKind, size: &str) -> String {
    match adapter {
        Athena if size == "0" => "varchar".into(),
        Athena | Trino => format!("varchar({size})"),
        _ => format!("character varying({size})"),
    }
}

fn numeric_type(dtype: &str, precision: Option<Value>, scale: Option<Value>) -> Res<String> {
    Ok(match given(precision).zip(given(scale)) {
        Some((precision, scale)) => format!("{dtype}({},{})", to_str(&precision)?, to_str(&scale)?),
        None => dtype.into(),
    })
}

fn class_method(adapter: AdapterKind, name: &str, args: Args) -> Res {
    let plain = |name, dtype| ColumnObject {
        adapter,
        name,
        dtype,
        char_size: None,
        precision: None,
        scale: None,
    };
    Ok(match name {
        _ if adapter == Other => return Err(unsupported("`Column` on this adapter")),
        "translate_type" => translate_type(adapter, as_str(&args.exactly(["dtype"])?[0])?).into(),
        "string_type" => string_type(adapter, &to_str(&args.exactly(["size"])?[0])?).into(),
        "numeric_type" => {
            let [dtype, precision, scale] = args.exactly(["dtype", "precision", "scale"])?;
            let precision = (adapter != BigQuery).then_some(precision);
            let dtype = if adapter == Databricks { "decimal".into() } else { dtype };
            numeric_type(as_str(&dtype)?, precision, Some(scale))?.into()
        }
        "create" => {
            let [name, label] = args.exactly(["name", "label_or_dtype"])?;
            object(plain(name, translate_type(adapter, as_str(&label)?)))
        }
        "from_description" if adapter.lists_columns_by_macro() => {
            let [name, description] = args.exactly(["name", "raw_data_type"])?;
            object(plain(name, as_str(&description)?.into()).with_sizes()?)
        }
        "" if !adapter.lists_columns_by_macro() => {
            let [name, dtype] = args.exactly(["column", "dtype"])?;
            object(plain(name, as_str(&dtype)?.into()))
        }
        "from_description" => return Err(unsupported("`from_description` on this adapter")),
        _ => {
            let ([name, dtype], sizes) = args
                .bind(["column", "dtype"], ["char_size", "numeric_precision", "numeric_scale"])?;
            let [char_size, precision, scale] = sizes.map(given);
            object(ColumnObject {
                char_size,
                precision,
                scale,
                ..plain(name, as_str(&dtype)?.into())
            })
        }
    })
}

impl ColumnObject {
    /// Moves the sizes of `varchar(10)` or `decimal(10,2)` out of the type's name.
    fn with_sizes(mut self) -> Res<Self> {
        let lower = self.dtype.to_lowercase();
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| lower.starts_with(start));
        let is_sized = match self.adapter {
            Snowflake => !is_one_of(&["array", "object", "map", "vector"]),
            Trino => is_one_of(&["varchar", "char", "decimal"]),
            _ => true,
        };
        if let Some(at) =
            self.dtype.find(" COLLATE '").filter(|_| self.adapter == Snowflake && is_sized)
        {
            self.dtype.truncate(at);
        }
        let Some((dtype, sizes)) = self.dtype.split_once('(').filter(|_| is_sized) else {
            return Ok(self);
        };
        let sizes = sizes.strip_suffix(')').and_then(|sizes| {
            sizes
                .split(',')
                .map(|size| size.trim().parse::<u32>().ok().map(Value::from))
                .collect::<Option<Vec<_>>>()
        });
        match sizes.as_deref() {
            Some([size]) => self.char_size = Some(size.clone()),
            Some([precision, scale]) => {
                (self.precision, self.scale) = (Some(precision.clone()), Some(scale.clone()))
            }
            _ => return Err(unsupported(format!("the type `{}`", self.dtype))),
        }
        Ok(ColumnObject { dtype: dtype.into(), ..self })
    }

    fn is(&self, class: &str) -> bool {
        let types = match (class, self.adapter) {
            ("number", _) => return self.is("integer") || self.is("numeric") || self.is("float"),
            ("string", Athena) => "varchar,string",
            ("string", BigQuery) => "string",
            ("float", BigQuery) => "float64",
            ("integer", BigQuery) => "int64",
            ("numeric", BigQuery) => "numeric",
            ("float", Snowflake) => "float,float4,float8,double,double precision,real",
            ("integer", Snowflake) => return false,
            ("numeric", Snowflake) => {
                "int,integer,bigint,smallint,tinyint,byteint,numeric,decimal,number"
            }
            ("string", Trino) => "varchar,char",
            ("string", _) => "text,character varying,character,varchar",
            ("float", DuckDb) => "real,float,float4,float8,double",
            ("float", Trino) => "real,double precision,double",
            ("float", _) => "real,float4,float,double precision,float8,double",
            ("integer", DuckDb) => {
                "tinyint,smallint,integer,bigint,hugeint,utinyint,usmallint,uinteger,ubigint,int1,int2,int4,int8,short,int,signed,long"
            }
            ("integer", Trino) => "tinyint,smallint,integer,int,bigint",
            ("integer", _) => {
                "smallint,integer,bigint,smallserial,serial,bigserial,int2,int4,int8,serial2,serial4,serial8"
            }
            (_, Trino) => "decimal",
            _ => "numeric,decimal",
        };
        types.split(',').any(|own| own.eq_ignore_ascii_case(&self.dtype))
    }

    fn string_size(&self) -> Res<i64> {
        match &self.char_size {
            _ if !self.is("string") => Err(invalid("the column does not hold strings")),
            None if self.adapter == Trino && self.dtype.eq_ignore_ascii_case("varchar") => {
                Ok(2_147_483_646)
            }
            Some(size) if self.dtype != "text" => as_int(size),
            _ if self.adapter == Athena => Ok(0),
            _ if self.adapter == Snowflake => Ok(16_777_216),
            _ => Ok(256),
        }
    }

    fn data_type(&self) -> Res<String> {
        match (self.adapter, self.dtype.to_lowercase().as_str(), &self.char_size) {
            // These depend on the table's format, or on the fields of a struct.
            (Athena, name, _)
                if name.starts_with("array") || is_listed("timestamp binary", name) =>
            {
                Err(unsupported(format!("the type `{name}`")))
            }
            (Databricks, ..) => Ok(translate_type(Databricks, &self.dtype)),
            (BigQuery, ..)
            | (Postgres, "text", _)
            | (Postgres, "character varying", None)
            | (Trino, "varchar", None) => Ok(self.dtype.clone()),
            _ if self.is("string") => {
                Ok(string_type(self.adapter, &self.string_size()?.to_string()))
            }
            _ if self.is("numeric") => {
                numeric_type(&self.dtype, self.precision.clone(), self.scale.clone())
            }
            _ => Ok(self.dtype.clone()),
        }
    }

    fn fields(&self) -> [Value; 5] {
        let size = |size: &Option<Value>| size.clone().unwrap_or_else(none);
        [
            self.name.clone(),
            self.dtype.as_str().into(),
            size(&self.char_size),
            size(&self.precision),
            size(&self.scale),
        ]
    }
}

impl Py for ColumnObject {
    fn kind(&self) -> &'static str {
        "Column"
    }

    fn methods(&self) -> &'static str {
        "is_string is_number is_float is_integer is_numeric string_size literal translate_type create string_type numeric_type from_description"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match (name, name.strip_prefix("is_")) {
            (_, Some(class)) => args.give(self.is(class)),
            ("string_size", _) => args.give(self.string_size()?),
            ("literal", _) if !matches!(self.adapter, BigQuery | Databricks) => {
                Ok(format!("{}::{}", to_str(&args.exactly(["value"])?[0])?, self.data_type()?)
                    .into())
            }
            ("literal", _) => Err(self.lacks(name)),
            _ => class_method(self.adapter, name, args),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let at = ["column", "dtype", "char_size", "numeric_precision", "numeric_scale"]
            .iter()
            .position(|field| *field == name);
        Ok(Some(match (name, at) {
            (_, Some(at)) => self.fields()[at].clone(),
            ("name", _) => self.name.clone(),
            ("quoted", _) if matches!(self.adapter, BigQuery | Databricks) => {
                format!("`{}`", to_str(&self.name)?).into()
            }
            ("expanded_data_type", _) if self.adapter == Snowflake => return Err(self.lacks(name)),
            ("quoted", _) => crate::sql::quote(&to_str(&self.name)?).into(),
            ("data_type" | "expanded_data_type", _) => self.data_type()?.into(),
            _ if is_listed("fields flatten is_struct can_expand_to TYPE_LABELS", name)
                || matches!(self.adapter, Athena | BigQuery | Databricks | Snowflake) =>
            {
                return Err(self.lacks(name));
            }
            _ => return Ok(None),
        }))
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        cast::<ColumnObject>(other)
            .map_or(Ok(false), |other| ops::equal(&tuple(self.fields()), &tuple(other.fields())))
    }
}
