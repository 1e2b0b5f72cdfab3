//! Finds which window vars a model reads.

use std::collections::BTreeSet;

use super::Renderer;
use super::channel::{Channel, Chunk, OFFSETS, ONE_DAY, OURS, RANGE};
use super::own_vars::OwnVars;
use super::style::Style;
use crate::error::{Error, Result, nearest};
use crate::project::Node;
use crate::words::is_listed;

impl Style {
    /// Learns the style by rendering `sample` with every known var set, and seeing which are read.
    /// `own` holds `--from-var` and `--until-var`. None means that the model takes no window.
    pub fn detect(
        renderer: &Renderer,
        model: &Node,
        sample: &Chunk,
        own: Option<[&str; 2]>,
    ) -> Result<Option<Style>> {
        let mut known =
            vec![Channel::bounds(OURS), Channel::Range, Channel::Offsets, Channel::OneDay];
        known.extend(model.is_microbatch().then_some(Channel::Microbatch));
        let vars_read = |own: Option<&Channel>| {
            let all = Style(known.iter().chain(own).cloned().collect());
            let later = Chunk { is_first: false, ..sample.clone() };
            let mut read = renderer.render(model, &all.request(model, &later))?.vars_read;
            if sample.is_first {
                read.extend(renderer.render(model, &all.request(model, sample))?.vars_read);
            }
            Ok::<_, Error>(read)
        };
        let Some(names) = own.filter(|own| *own != OURS) else {
            let read = vars_read(None)?;
            if own.is_some() {
                is_read(model, &Channel::bounds(OURS), &read, true)?;
            }
            let style = Style::of_those_read(model, known, &read)?;
            if style.0.is_empty() {
                refuse_near_miss(model, &read)?;
            }
            return Ok((!style.0.is_empty()).then_some(style));
        };

        let own_vars = OwnVars { renderer, model, names, sample };
        // Jinja that parses a var takes it either with a time of day or without.
        let [likelier, other] = own_vars.plain_channels();
        let (read, usual) = match vars_read(Some(&likelier)) {
            Ok(read) => (read, likelier),
            Err(error) => (vars_read(Some(&other)).map_err(|_| error)?, other),
        };
        is_read(model, &usual, &read, true)?;
        known.retain(|channel| !channel.names().iter().any(|name| names.contains(name)));
        let mut style = Style::of_those_read(model, known, &read)?;
        style.0.push(own_vars.exact_channel(&usual, &style)?);
        Ok(Some(style))
    }

    fn of_those_read(model: &Node, known: Vec<Channel>, read: &BTreeSet<String>) -> Result<Style> {
        let mut channels = Vec::new();
        for channel in known {
            if is_read(model, &channel, read, false)? {
                channels.push(channel);
            }
        }
        Ok(Style(channels))
    }

    /// As `detect`, but a model that takes no window is refused.
    pub fn require(
        renderer: &Renderer,
        model: &Node,
        sample: &Chunk,
        own: Option<[&str; 2]>,
    ) -> Result<Style> {
        Style::detect(renderer, model, sample, own)?.ok_or_else(|| {
            no_window(model).hint("filter its input with {{ append_diff_window('column') }}, or name its own vars with --from-var and --until-var")
        })
    }
}

/// Whether the model reads all of the channel's vars. To read only some is an error.
fn is_read(
    model: &Node,
    channel: &Channel,
    read: &BTreeSet<String>,
    was_named: bool,
) -> Result<bool> {
    let (found, missing): (Vec<&str>, Vec<&str>) =
        channel.names().into_iter().partition(|name| read.contains(*name));
    let Some(missing) = missing.first() else { return Ok(true) };
    if found.is_empty() && !was_named {
        return Ok(false);
    }
    let others = read.iter().map(String::as_str).filter(|name| !found.contains(name));
    let hint = match nearest(missing, others) {
        Some(near) => format!("it reads `{near}`: is that misspelled?"),
        None => "a chunk needs both of its bounds: filter the model's input on each".into(),
    };
    Err(Error::refused(format!("{} does not read the var `{missing}`", model.name)).hint(hint))
}

/// A slip in the name of a window var must not pass for a model that takes no window.
fn refuse_near_miss(model: &Node, read: &BTreeSet<String>) -> Result<()> {
    let known = || OURS.into_iter().chain(OFFSETS).chain([RANGE, ONE_DAY]);
    // `target_rate` and `target_data` are words of their own.
    let is_word = |name: &str| is_listed("target_rate target_data target_name target_state", name);
    for name in read.iter().filter(|name| !is_word(name)) {
        let slips = |known: &str| if known == ONE_DAY { 1 } else { 2 };
        let is_near = |known: &&str| strsim::damerau_levenshtein(name, known) <= slips(known);
        if let Some(near) = known().find(is_near) {
            return Err(no_window(model)
                .note(format!("it reads `{name}`: did you mean `{near}`?"))
                .hint("fix the name; if it is no window, give the var a name less like that one"));
        }
    }
    Ok(())
}

fn no_window(model: &Node) -> Error {
    let name = &model.name;
    Error::refused(format!("{name} reads no window var, so every chunk would hold the same rows"))
}
