//! The console, and the demo.

mod decisions;
mod demo;
mod journeys;
mod lists;
mod planted;

use std::collections::BTreeMap;

use crate::support::*;

fn links(page: &str) -> impl Iterator<Item = String> {
    let address = |rest: &str| {
        format!("/ui/{}", rest.split(['"', '#']).next().unwrap().replace("&amp;", "&"))
    };
    page.split("<a ")
        .filter_map(move |tag| Some(address(tag.split_once('>')?.0.split_once("href=\"/ui/")?.1)))
}

/// Every page that links lead to from the overview. None may be an error.
pub fn crawl(browser: &mut Browser) -> BTreeMap<String, String> {
    let mut pages = BTreeMap::new();
    let mut ahead = vec!["/ui/".to_owned()];
    while let Some(address) = ahead.pop() {
        // Looking at pages adds events, so the log has no end.
        let is_older_log = address.starts_with("/ui/audit") && address.contains("after=");
        if !pages.contains_key(&address) && !is_older_log {
            let reply = browser.open(&address);
            assert_eq!(reply.status, 200, "{address}: {}", reply.body);
            ahead.extend(links(&reply.body));
            pages.insert(address, reply.body);
        }
    }
    pages
}
