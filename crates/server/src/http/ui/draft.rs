//! The text of a decision, kept in a cookie while its writer signs in again.

use std::time::Duration;

use axum::http::HeaderName;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::session::Browser;

const COOKIE: &str = "draft";
const LIFE: Duration = Duration::from_secs(600);

pub fn keep(browser: &Browser, plan_id: &str, text: &str) -> (HeaderName, String) {
    browser.set_cookie(COOKIE, &BASE64_URL_SAFE_NO_PAD.encode(format!("{plan_id}\n{text}")), LIFE)
}

pub fn forget(browser: &Browser) -> (HeaderName, String) {
    browser.set_cookie(COOKIE, "", Duration::ZERO)
}

pub fn kept(browser: &Browser, plan_id: &str) -> Option<String> {
    let kept =
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(browser.cookie(COOKIE)?).ok()?).ok()?;
    Some(kept.strip_prefix(plan_id)?.strip_prefix('\n')?.into())
}
