//! One self-contained web page. Users' text reaches it only as data, which its scripts show as text.

mod data;
mod page;

pub(super) use page::render;
