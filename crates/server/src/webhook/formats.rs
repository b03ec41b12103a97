//! A group of alerts as each kind of receiver takes it. Names and reasons stay plain text.

use serde_json::{Value, json};
use statekeep_api::{Alert, words};

const LONGEST_LINE: usize = 700;

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Webhook,
    Slack,
    Teams,
}

impl Format {
    /// Chat services refuse large messages.
    pub fn alerts_per_message(self) -> i64 {
        if matches!(self, Self::Webhook) { 200 } else { 20 }
    }

    /// With the server's `origin`, each alert links to its page.
    pub fn body(self, alerts: &[Alert], origin: Option<&str>) -> Value {
        let title = format!("statekeep: {}", words::count(alerts.len(), "alert"));
        let url = |alert: &Alert| origin.map(|origin| format!("{origin}{}", alert.page));
        match self {
            Self::Webhook => {
                let linked = |alert: &Alert| {
                    let mut linked = json!(alert);
                    linked["url"] = url(alert).into();
                    linked
                };
                json!({ "type": "statekeep.alerts", "alerts": Vec::from_iter(alerts.iter().map(linked)) })
            }
            Self::Slack => {
                let plain = |text| json!({ "type": "plain_text", "text": text, "emoji": false });
                let blocks = |alert| {
                    let link = |url| json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": format!("<{url}|Open>") }] });
                    [json!({ "type": "section", "text": plain(escaped(&line(alert))) })]
                        .into_iter()
                        .chain(url(alert).map(link))
                };
                let header = json!({ "type": "header", "text": plain(title.clone()) });
                json!({ "text": title, "blocks": Vec::from_iter([header].into_iter().chain(alerts.iter().flat_map(blocks))) })
            }
            Self::Teams => {
                let blocks = |alert| {
                    // A TextBlock is read as Markdown, so it holds only the link.
                    let text = json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line(alert) }] });
                    let link = |url| json!({ "type": "TextBlock", "text": format!("[Open]({url})"), "spacing": "None" });
                    [text].into_iter().chain(url(alert).map(link))
                };
                let header = json!({ "type": "TextBlock", "text": title, "weight": "Bolder" });
                let body =
                    Vec::from_iter([header].into_iter().chain(alerts.iter().flat_map(blocks)));
                let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": body });
                let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
                json!({ "type": "message", "attachments": [attachment] })
            }
        }
    }
}

fn line(alert: &Alert) -> String {
    let path = alert.path.as_ref().map_or("server", |path| path.as_str());
    format!(
        "{:.LONGEST_LINE$}",
        format!("{} {} on {path}: {}", alert.id, alert.kind, alert.message)
    )
}

/// Slack's own three escapes, cut to its limit for a section.
fn escaped(text: &str) -> String {
    format!("{:.3000}", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
