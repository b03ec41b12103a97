//! Taking a decision. Whatever stops it, its writer keeps the plan and the text.

use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use statekeep_api::{Code, Decide, pages, summary};
use statekeep_error::{Error, Result};

use super::{Query, Unsent};
use crate::app::App;
use crate::http::ui::draft;
use crate::http::ui::forms::{Form, Posted, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::session::{Browser, Session, forged};
use crate::http::upload;
use crate::plans;

#[derive(Deserialize)]
struct Fields {
    id: String,
    comment: Option<String>,
    /// Sent by the page that asks whether a rejection is meant.
    #[serde(default)]
    confirmed: bool,
}

pub struct Decision(Session, Fields);

impl FromRequest<App> for Decision {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let browser =
            Browser::from_request_parts(&mut parts, app).await.map_err(Error::into_response)?;
        let body = upload::small(Request::from_parts(parts.clone(), body))
            .await
            .map_err(Error::into_response)?;
        let request = || Request::from_parts(parts.clone(), body.clone().into());
        match Posted::from_request(request(), app).await {
            Ok(Posted(session, fields)) => Ok(Self(session, fields)),
            // The session has ended. Nothing is decided until the form is sent from a new one.
            Err(to_sign_in) if to_sign_in.status().is_redirection() => {
                let Form(Fields { id, comment, .. }) =
                    Form::from_request(request(), app).await.map_err(|_| to_sign_in)?;
                let sign_in = with_query("/ui/sign-in", &[("next", &address(&id))]);
                let cookie = draft::keep(&browser, &id, &comment.unwrap_or_default());
                Err(([cookie], Redirect::to(&sign_in)).into_response())
            }
            // The form is from an earlier session, so it is shown again with this one's proof.
            Err(refusal) if refusal.status() == StatusCode::FORBIDDEN => {
                let session = Session::from_request_parts(&mut parts.clone(), app).await?;
                let Form(fields) = Form::from_request(request(), app).await.map_err(|_| refusal)?;
                Err(refused(app, Self(session, fields), forged()).await.into_response())
            }
            Err(refusal) => Err(refusal),
        }
    }
}

fn address(plan_id: &str) -> String {
    format!("{}#decision", pages::review(plan_id))
}

/// The review again, with why the decision was not taken.
async fn refused(app: &App, Decision(session, fields): Decision, cause: Error) -> Result<Response> {
    let unsent = Unsent { text: fields.comment, refusal: Some(&cause) };
    let query = Query { id: fields.id, ..Query::default() };
    let page = super::page(app, &session, &query, unsent).await;
    let status = cause.clone().into_response().status();
    page.map(|page| (status, page).into_response()).map_err(|_| cause)
}

async fn take(app: &App, decision: Decision, rejected: bool) -> Result<Response> {
    let Decision(session, Fields { id, comment, .. }) = &decision;
    let request = Decide { id: id.clone(), comment: comment.clone(), ttl_seconds: None };
    let decided = plans::approve::decide(app, &session.actor, request, rejected).await;
    // A repeated decision succeeds and changes nothing, which would drop a new comment.
    let decided = decided.and_then(|plan| {
        let mut own = plan.approvals.iter().filter(|it| it.principal == session.actor.principal);
        let is_saved = comment.is_none() || own.any(|it| it.comment == *comment);
        let cause = "your decision was recorded already, without this comment";
        is_saved.then_some(plan).ok_or_else(|| Error::conflict(Code::SamePerson, cause))
    });
    match decided {
        Ok(plan) => {
            Ok(([draft::forget(&session.browser)], Redirect::to(&address(&plan.id)))
                .into_response())
        }
        Err(cause) => refused(app, decision, cause).await,
    }
}

pub async fn approve(State(app): State<App>, decision: Decision) -> Result<Response> {
    take(&app, decision, false).await
}

/// A rejection is final, so it takes a second step and a reason.
pub async fn reject(State(app): State<App>, decision: Decision) -> Result<Response> {
    let Decision(session, Fields { id, comment, confirmed }) = &decision;
    if *confirmed && comment.is_some() {
        return take(&app, decision, true).await;
    }
    let plan = match plans::approve::rejectable(&app, &session.actor, id).await {
        Ok(plan) => plan,
        Err(cause) => return refused(&app, decision, cause).await,
    };
    let title = format!("Reject the plan for {}?", plan.path);
    let fields = html! {
        label { "Reason, for its planner" textarea name="comment" rows="4" maxlength="1000" required { (comment.as_deref().unwrap_or_default()) } }
        p.actions {
            button.danger { "Reject for good" }
            a.button.quiet href=(address(id)) { "Back to the review" }
        }
    };
    let content = html! {
        .card.lone {
            h1 { (title) }
            p { (summary::counts(&plan.counts)) ", planned by " (plan.planner) ". Nobody can approve or apply it afterwards." }
            (session.form("/ui/review/reject", &[("id", id), ("confirmed", &true)], fields))
        }
    };
    let cookie = draft::keep(&session.browser, id, comment.as_deref().unwrap_or_default());
    Ok(([cookie], session.page(Some(Section::Plans), &title, content)).into_response())
}
