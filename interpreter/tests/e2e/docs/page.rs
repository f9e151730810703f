//! The manual's pages, as their code blocks, links and headings.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Page {
    /// From the repository's root.
    pub name: String,
    pub text: String,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

#[derive(Clone)]
pub struct Block {
    pub line: usize,
    pub language: String,
    /// The words after the language in the opening fence.
    pub markers: Vec<String>,
    pub text: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn pages() -> Vec<Page> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> = docs.filter(|path| path.extension().is_some_and(|it| it == "md")).collect();
    paths.extend(["README.md", "specs/README.md", "stand-in/README.md"].map(|name| root().join(name)));
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

impl Page {
    pub fn read(path: &Path) -> Page {
        let name = path.strip_prefix(root()).unwrap().display().to_string();
        Page::parse(&name, &fs::read_to_string(path).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Page {
        let (mut blocks, mut links, mut anchors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut info, mut inner) = (String::new(), String::new());
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(words))) => {
                    (info, inner) = (words.into_string(), String::new())
                }
                Event::Start(Tag::CodeBlock(_) | Tag::Heading { .. }) => (info, inner) = Default::default(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    links.push(dest_url.into_string())
                }
                Event::Text(part) | Event::Code(part) => inner += &part,
                Event::End(TagEnd::Heading(_)) => anchors.push(anchor(&inner)),
                Event::End(TagEnd::CodeBlock) => {
                    let mut words = info.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned);
                    blocks.push(Block {
                        line: text[..range.start].matches('\n').count() + 1,
                        language: words.next().unwrap_or_default().to_lowercase(),
                        markers: words.collect(),
                        text: inner.clone(),
                    });
                }
                _ => {}
            }
        }
        Page { name: name.to_owned(), text: text.to_owned(), blocks, links, anchors }
    }

    /// The relative links that lead to no file, or to no heading in it.
    pub fn broken_links(&self) -> Vec<&str> {
        let is_broken = |link: &&str| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = root().join(&self.name);
            let target = if file.is_empty() { own } else { own.parent().unwrap().join(file) };
            !target.exists() || !(anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor))
        };
        self.links.iter().map(String::as_str).filter(|link| !link.contains("://")).filter(is_broken).collect()
    }
}

/// As GitHub makes them.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

impl Block {
    pub fn has(&self, marker: &str) -> bool {
        self.markers.iter().any(|it| it == marker)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.markers.iter().find_map(|it| it.strip_prefix(key)?.strip_prefix('='))
    }
}
