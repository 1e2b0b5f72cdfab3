//! The scratch tables' names and place, and their removal.

use std::cell::Cell;
use std::path::PathBuf;

use crate::backfill::ledger::SCRATCH_PREFIX;
use crate::backfill::session::Session;
use crate::backfill::{Env, Selected};
use crate::error::{Error, Result};
use crate::sql::Relation;
use crate::warehouse::{
    Connection, Engine, Exclusion, Privilege, RelationKind, SqlResult, drop_empty_schema,
};

pub struct ScratchNames {
    /// How the name of every table of the set starts, shadows and the ledger included.
    pub prefix: String,
    pub model: String,
    pub source: String,
}

impl ScratchNames {
    /// They are the same each time on one machine, so a run drops what a killed one has left.
    pub fn of_this_machine() -> Self {
        let machine = crate::hash::of(gethostname::gethostname().as_encoded_bytes());
        let prefix = format!("{SCRATCH_PREFIX}{}", &machine[..8]);
        ScratchNames {
            model: format!("{prefix}_orders"),
            source: format!("{prefix}_events"),
            prefix,
        }
    }
}

pub(super) struct Scratch<'a> {
    pub env: &'a Env<'a>,
    pub engine: &'static dyn Engine,
    pub selected: Selected<'a>,
    pub live: Relation,
    pub source: Relation,
    prefix: String,
    has_made_schema: Cell<bool>,
    /// A database's file that is not there yet, and that the first session will make.
    new_file: Option<PathBuf>,
}

impl<'a> Scratch<'a> {
    pub fn new(env: &'a Env<'a>, names: &ScratchNames) -> Result<Self> {
        let (project, engine) = (env.project, env.warehouse.engine()?);
        let live = project.manifest.model(&names.model)?.relation();
        let file =
            project.target.text(&["path"]).filter(|_| engine.exclusion() == Exclusion::FileLock);
        Ok(Scratch {
            env,
            engine,
            selected: Selected::new(&project.manifest, std::slice::from_ref(&names.model), &[])?,
            source: live.sibling(&names.source),
            live,
            prefix: names.prefix.clone(),
            has_made_schema: Cell::new(false),
            new_file: file.map(|path| project.cwd.join(path)).filter(|path| !path.exists()),
        })
    }

    pub fn remedy(&self, privilege: Privilege) -> String {
        self.engine.remedy(privilege, &self.live, &self.env.project.target)
    }

    pub fn provide_schema(&self) -> Result<String> {
        let mut session = Session::open(self.env)?;
        if self.engine.has_schema(&mut session, &self.live)? {
            return Ok(self.live.schema.clone());
        }
        self.engine.create_schema(&mut session, &self.live)?;
        self.has_made_schema.set(true);
        Ok(format!("made {}", self.live.schema))
    }

    /// Returns how many there were.
    pub fn drop_tables(&self, session: &mut Session) -> SqlResult<usize> {
        let mut own = self.own_relations(session)?;
        own.sort_by_key(|(_, kind)| *kind == RelationKind::Table);
        for (relation, kind) in &own {
            match kind {
                RelationKind::Table => session.drop_table(relation)?,
                _ => self.engine.drop_relation(session, relation, *kind)?,
            }
        }
        Ok(own.len())
    }

    fn own_relations(&self, session: &mut Session) -> SqlResult<Vec<(Relation, RelationKind)>> {
        let all = self.engine.relations(session, &self.live)?.into_iter();
        let own = all.filter(|(name, _)| name.to_lowercase().starts_with(&self.prefix));
        Ok(own.map(|(name, kind)| (self.live.sibling(name), kind)).collect())
    }

    /// Removes all that this run has made, even after Ctrl-C.
    pub fn remove(&self) -> Result<String> {
        let dropped = Session::open(self.env)?.uninterrupted(|session| {
            let dropped = self.drop_tables(session)?;
            if let Some((left, _)) = self.own_relations(session)?.first() {
                return Err(Error::failed(format!("{left} is still there")));
            }
            if self.has_made_schema.get() && self.engine.relations(session, &self.live)?.is_empty()
            {
                session.execute(&drop_empty_schema(self.engine, &self.live))?;
            }
            Ok(dropped)
        })?;
        if let Some(file) = self.new_file.as_ref().filter(|file| file.is_file()) {
            self.env.warehouse.with_connections_closed(|| fs_err::remove_file(file))?;
        }
        Ok(format!("{dropped} tables"))
    }
}
