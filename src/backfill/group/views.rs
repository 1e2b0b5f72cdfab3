//! The SQL with which a run publishes its selected views.

use super::request::BackfillRequest;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ViewRecord;
use crate::backfill::model::StandIn;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::Request;
use crate::sql::scan;

/// It names the live tables, but what its Jinja looks up is answered from their stand-ins.
pub fn view_query(request: &BackfillRequest, view: &Node, stand_ins: &[StandIn]) -> Result<String> {
    let (renderer, dialect) = (request.renderers.at(request.env.clock), request.env.dialect());
    let of_live = renderer.render(view, &Request::default());
    if let Ok(rendered) = &of_live
        && !rendered.by_dbt
        && rendered.answers.0.is_empty()
    {
        return Ok(rendered.sql.clone());
    }
    let ancestors = request.env.project.manifest.ancestors([view.unique_id.as_str()]);
    let inputs: Vec<&StandIn> =
        stand_ins.iter().filter(|input| ancestors.contains(input.id.as_str())).collect();
    let parents = inputs.iter().map(|input| (input.id.clone(), input.shadow.clone())).collect();
    let mut sql = renderer.render(view, &Request { parents, ..Request::default() })?.sql;
    for StandIn { live, shadow, .. } in inputs {
        sql = scan::replace_relation(&sql, shadow, &dialect.relation_sql(live));
        if sql.contains(&dialect.relation_sql(shadow)) {
            return Err(Error::refused(format!(
                "the view {} has the name of {live} in a string, and looks at the warehouse as it renders",
                view.name
            ))
            .hint(format!("add --exclude {} and --restart, and build it with dbt afterwards", view.label())));
        }
    }
    Ok(sql)
}

/// `queries` are those of the order's selected views.
pub fn view_records(
    session: &mut Session,
    request: &BackfillRequest,
    queries: Vec<String>,
) -> RunResult<Vec<ViewRecord>> {
    let record = |(node, sql): (&Node, String)| {
        let (view, new) = (node.relation(), scan::without_final_semicolon(&sql).trim().to_owned());
        let new = session.engine.view_definition(new, node);
        Ok(ViewRecord { old: session.engine.view_sql(session, &view)?, view, new: Some(new) })
    };
    request.selected_views().zip(queries).map(record).collect()
}
