//! One self-contained page. The data goes in as JSON, and the page's script makes text nodes of it.
//!
//! `html/data.d.ts` describes that data. The scripts are modules, which are joined into one here, so their top-level
//! names must differ.

mod columns;

use std::io::Result;

use regex::Regex;
use serde::Serialize;

pub use self::columns::{Packed, TextColumn};
use crate::write_json;

/// Each comes after those whose constants it needs while it loads.
const SCRIPTS: &str = concat!(
    include_str!("html/scripts/dom.js"),
    include_str!("html/scripts/words.js"),
    include_str!("html/scripts/text_column.js"),
    include_str!("html/scripts/data.js"),
    include_str!("html/scripts/flame_tree.js"),
    include_str!("html/scripts/address.js"),
    include_str!("html/scripts/search.js"),
    include_str!("html/scripts/widgets.js"),
    include_str!("html/scripts/stack.js"),
    include_str!("html/scripts/outcome.js"),
    include_str!("html/scripts/omissions.js"),
    include_str!("html/scripts/header.js"),
    include_str!("html/scripts/drawing.js"),
    include_str!("html/scripts/cards.js"),
    include_str!("html/scripts/waits_view.js"),
    include_str!("html/scripts/verdict_view.js"),
    include_str!("html/scripts/scope_bar.js"),
    include_str!("html/scripts/thread_view.js"),
    include_str!("html/scripts/threads_view.js"),
    include_str!("html/scripts/flame_view.js"),
    include_str!("html/scripts/memory_view.js"),
    include_str!("html/scripts/main.js"),
);
const STYLE: &str = concat!(
    include_str!("html/styles/base.css"),
    include_str!("html/styles/header.css"),
    include_str!("html/styles/verdict.css"),
    include_str!("html/styles/threads.css"),
    include_str!("html/styles/charts.css"),
);

/// The whole page. `summary` is what a viewer shows that runs no scripts.
pub fn page(summary: &str, data: &impl Serialize) -> Result<String> {
    let mut json = Vec::new();
    write_json(&mut json, data)?;
    let imports = Regex::new(r"(?ms)^import .*?;\n").expect("the pattern is valid");
    Ok(format!(
        include_str!("html/page.html"),
        style = STYLE,
        summary = summary.replace('&', "&amp;").replace('<', "&lt;"),
        // Without a `<`, nothing in the data can end its element.
        data = String::from_utf8_lossy(&json).replace('<', "\\u003c"),
        script = imports.replace_all(SCRIPTS, ""),
    ))
}
