//! A picture of what depends on what, with each box to the right of all that it needs.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

/// What each name needs.
pub type Needs = BTreeMap<String, BTreeSet<String>>;

const LONGEST_LABEL: usize = 40;
/// In pixels, for the stylesheet's font.
const LETTER: f64 = 7.3;
const BOX_HEIGHT: f64 = 30.0;
const ROW: f64 = 42.0;
const GAP: f64 = 44.0;

#[derive(Clone, Copy)]
struct BlobOwner {
    x: f64,
    y: f64,
    width: f64,
}

/// Leaves out what follows from the rest, since a state also lists indirect dependencies.
pub fn direct<'a>(
    needs: &Needs,
    chosen: impl Iterator<Item = (&'a String, &'a BTreeSet<String>)>,
) -> Needs {
    let only_direct = |all: &BTreeSet<String>| {
        let indirect: BTreeSet<&String> =
            all.iter().filter_map(|name| needs.get(name)).flatten().collect();
        all.iter().filter(|name| !indirect.contains(name)).cloned().collect()
    };
    chosen.map(|(name, all)| (name.clone(), only_direct(all))).collect()
}

/// A cycle is broken at its first name.
fn columns(needs: &Needs) -> Vec<Vec<&str>> {
    let mut left: BTreeSet<&str> =
        needs.keys().chain(needs.values().flatten()).map(String::as_str).collect();
    let mut columns = Vec::new();
    while let Some(&first) = left.first() {
        let is_free =
            |name: &&str| needs.get(*name).into_iter().flatten().all(|it| !left.contains(&**it));
        let free: Vec<&str> = left.iter().copied().filter(is_free).collect();
        let column = if free.is_empty() { vec![first] } else { free };
        left.retain(|name| !column.contains(name));
        columns.push(column);
    }
    columns
}

fn label(name: &str) -> String {
    match name.chars().count().checked_sub(LONGEST_LABEL + 1) {
        Some(over) => ['…'].into_iter().chain(name.chars().skip(over + 2)).collect(),
        None => name.into(),
    }
}

fn lay_out(needs: &Needs) -> BTreeMap<&str, BlobOwner> {
    let mut places = BTreeMap::<&str, BlobOwner>::new();
    let mut x = 1.0;
    for column in columns(needs) {
        let letters = column.iter().map(|name| label(name).chars().count()).max().unwrap_or(0);
        let width = letters as f64 * LETTER + 20.0;
        // Level with the lowest of what it needs, which keeps long lines clear of other boxes.
        let level = |name: &str| {
            let needed = needs.get(name).into_iter().flatten().filter_map(|it| places.get(&**it));
            needed.map(|owner| owner.y).fold(1.0, f64::max)
        };
        let mut column: Vec<_> = column.into_iter().map(|name| (level(name), name)).collect();
        column.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut free = 1.0;
        for (level, name) in column {
            let y = level.max(free);
            places.insert(name, BlobOwner { x, y, width });
            free = y + ROW;
        }
        x += width + GAP;
    }
    places
}

/// A line that passes a column does so in the space between two rows.
fn line(from: BlobOwner, to: BlobOwner) -> String {
    let x1 = from.x + from.width;
    let y1 = from.y + BOX_HEIGHT / 2.0;
    let x2 = to.x - 2.0;
    let y2 = to.y + BOX_HEIGHT / 2.0;
    let curve =
        |x: f64, from: f64, to: f64, end: f64| format!("C{x:.0} {from} {x:.0} {to} {end:.0} {to}");
    if x2 - x1 <= GAP {
        return format!("M{x1:.0} {y1}{}", curve((x1 + x2) / 2.0, y1, y2, x2));
    }
    let lane = y2 + if y2 > y1 { -ROW / 2.0 } else { ROW / 2.0 };
    let enter = curve(x1 + GAP / 2.0, y1, lane, x1 + GAP);
    let leave = curve(x2 - GAP / 2.0, lane, y2, x2);
    format!("M{x1:.0} {y1}{enter}H{:.0}{leave}", x2 - GAP)
}

/// `verb` joins two names in the list that stands for the picture.
pub fn picture(title: &str, verb: &str, needs: &Needs, address: impl Fn(&str) -> String) -> Markup {
    let places = lay_out(needs);
    let width = places.values().map(|it| it.x + it.width).fold(0.0, f64::max).ceil() + 1.0;
    let height = places.values().map(|it| it.y).fold(0.0, f64::max) + ROW;
    let ends = |(name, all): (&String, &BTreeSet<String>)| {
        Vec::from_iter(
            all.iter().filter_map(|it| Some((*places.get(&**it)?, *places.get(&**name)?))),
        )
    };
    html! {
        .picture {
            svg.graph width=(width) height=(height) role="group" aria-label=(title) {
                marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                    polygon points="0,0 8,4 0,8" {}
                }
                @for (from, to) in needs.iter().flat_map(ends) { path d=(line(from, to)) marker-end="url(#arrow)" {} }
                @for (name, BlobOwner { x, y, width }) in &places {
                    a href=(address(name)) {
                        title { (name) }
                        rect x=(x.round()) y=(y) width=(width.round()) height=(BOX_HEIGHT) rx="6" {}
                        text x=((x + 10.0).round()) y=(y + 19.0) { (label(name)) }
                    }
                }
            }
        }
        details.fine {
            summary { "As a list" }
            ul { @for (name, all) in needs { @for it in all { li { code { (name) } " " (verb) " " code { (it) } } } } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(edges: &str) -> Needs {
        let mut needs = Needs::new();
        for (name, needed) in edges.split(' ').map(|edge| edge.split_at(1)) {
            needs.entry(name.into()).or_default().insert(needed.into());
        }
        needs
    }

    #[test]
    fn a_box_follows_all_that_it_needs_and_a_cycle_ends() {
        assert_eq!(columns(&needs("ab ac bc dc")), [vec!["c"], vec!["b", "d"], vec!["a"]]);
        assert_eq!(columns(&needs("ab ba ca")), [vec!["a"], vec!["b", "c"]]);
        let all = needs("ab ac bc");
        assert_eq!(direct(&all, all.iter()), needs("ab bc"));
    }
}
