//! `vthreads why`, `locks` and `tree`, and what `cstack` and the exports say about locks.

use jweft_model::{Thread, Walk};

use crate::Session;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::filter::Filter;

#[derive(clap::Args)]
pub struct WhyArgs {}

#[derive(clap::Args)]
pub struct LocksArgs {}

#[derive(clap::Args)]
pub struct TreeArgs {}

pub fn why(_args: &WhyArgs, _filter: &Filter, _cx: &mut Context) -> Result<()> {
    Err(Failure::NoAnswer("not built yet".into()))
}

pub fn locks(_args: &LocksArgs, _filter: &Filter, _cx: &mut Context) -> Result<()> {
    Err(Failure::NoAnswer("not built yet".into()))
}

pub fn tree(_args: &TreeArgs, _filter: &Filter, _cx: &mut Context) -> Result<()> {
    Err(Failure::NoAnswer("not built yet".into()))
}

/// A lock that a frame holds or waits for.
#[derive(serde::Serialize)]
pub struct Mark {
    /// An index into the walk's activations.
    #[serde(skip)]
    pub frame: usize,
    /// The line that `cstack` prints under the frame, safe for a terminal.
    #[serde(skip)]
    pub text: String,
}

/// The marks for one stack, whose walk has at least its monitors.
pub fn marks(_session: &Session, _thread: &Thread, _walk: &Walk) -> Result<Vec<Mark>> {
    Ok(Vec::new())
}

/// The verdict, as the HTML export shows it.
#[derive(Default, serde::Serialize)]
pub struct Verdict {
    pub findings: Vec<Finding>,
}

/// One finding with its part of the wait-for graph.
#[derive(serde::Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub proven: bool,
    /// What `why` prints for it, without colour.
    pub text: String,
    /// Threads, locks and pools of carriers.
    pub nodes: Vec<Node>,
    /// From a node, to a node, and the verb between them.
    pub edges: Vec<(usize, usize, String)>,
}

#[derive(serde::Serialize)]
pub struct Node {
    pub label: String,
    pub is_thread: bool,
}

pub fn verdict(_session: &Session) -> Result<Verdict> {
    Ok(Verdict::default())
}
