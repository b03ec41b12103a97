//! A group of alerts as each kind of receiver takes it. Names and reasons stay plain text.

use serde_json::{Value, json};
use statekeep_api::Alert;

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

    pub fn body(self, alerts: &[Alert]) -> Value {
        let title = match alerts.len() {
            1 => "statekeep: 1 alert".into(),
            count => format!("statekeep: {count} alerts"),
        };
        match self {
            Self::Webhook => json!({ "type": "statekeep.alerts", "alerts": alerts }),
            Self::Slack => {
                let plain = |text| json!({ "type": "plain_text", "text": text, "emoji": false });
                let sections = lines(alerts)
                    .map(|line| json!({ "type": "section", "text": plain(escaped(&line)) }));
                let header = json!({ "type": "header", "text": plain(title.clone()) });
                json!({ "text": title, "blocks": Vec::from_iter([header].into_iter().chain(sections)) })
            }
            Self::Teams => {
                // A TextBlock would be read as Markdown.
                let run = |text| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] });
                let header = json!({ "type": "TextBlock", "text": title, "weight": "Bolder" });
                let body = Vec::from_iter([header].into_iter().chain(lines(alerts).map(run)));
                let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": body });
                let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
                json!({ "type": "message", "attachments": [attachment] })
            }
        }
    }
}

fn lines(alerts: &[Alert]) -> impl Iterator<Item = String> {
    let line = |alert: &Alert| {
        let path = alert.path.as_ref().map_or("server", |path| path.as_str());
        format!(
            "{:.LONGEST_LINE$}",
            format!("{} {} on {path}: {}", alert.id, alert.kind, alert.message)
        )
    };
    alerts.iter().map(line)
}

/// Slack's own three escapes, cut to its limit for a section.
fn escaped(text: &str) -> String {
    format!("{:.3000}", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
