//! Headless Chromium, driven through WebDriver.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Caller, Running, assert_has, isolated, text, tool, wait_for};

const FLAGS: [&str; 7] = [
    "--headless",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-proxy-server",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
];
const AXE: &str = "axe.run({resultTypes: ['violations']}).then(found => arguments[0](
    found.violations.map(it => `${it.id} (${it.impact}): ${it.nodes[0].html.slice(0, 200)}`)))";

pub struct Chromium {
    session: Caller,
    origin: String,
    _driver: Running,
    _home: TempDir,
}

impl Chromium {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";

    pub fn start(origin: &str) -> Self {
        super::need("chromedriver");
        let home = tempfile::tempdir().unwrap();
        let mut driver = Running::start(
            isolated("chromedriver")
                .arg("--port=0")
                .env("HOME", home.path())
                .env("TMPDIR", home.path()),
        );
        driver.wait_until_it_says("started successfully");
        let port = driver.stdout().rsplit(' ').next().unwrap().trim().replace('.', "");
        let root = Caller::new(&format!("http://127.0.0.1:{port}/session"), "");
        let wanted =
            json!({"goog:chromeOptions": {"args": FLAGS}, "timeouts": {"script": 120_000}});
        let made = root
            .send("POST", "", &json!({"capabilities": {"alwaysMatch": wanted}}).to_string())
            .is(200)
            .json();
        let session =
            Caller::new(&format!("{}/{}", root.url, text(&made["value"]["sessionId"])), "");
        let chromium = Self { session, origin: origin.into(), _driver: driver, _home: home };
        chromium.become_screen(1280, "light");
        chromium
    }

    #[track_caller]
    fn call(&self, route: &str, body: Value) -> Value {
        self.session.send("POST", route, &body.to_string()).is(200).json()["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn evaluate(&self, script: &str) -> Value {
        self.call("/execute/sync", json!({"script": script, "args": []}))
    }

    pub fn become_screen(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn open(&self, address: &str) -> &Self {
        let url = if address.starts_with('/') {
            format!("{}{address}", self.origin)
        } else {
            address.into()
        };
        self.call("/url", json!({"url": url}));
        self
    }

    #[track_caller]
    fn find(&self, xpath: &str) -> String {
        let found = self.call("/element", json!({"using": "xpath", "value": xpath}));
        format!("/element/{}", text(found.as_object().unwrap().values().next().unwrap()))
    }

    /// Does `act`, and waits for the page that it leads to.
    #[track_caller]
    pub fn leave_by(&self, act: impl FnOnce()) -> &Self {
        self.evaluate("window.isOld = true");
        act();
        let script = json!({"script": "return !window.isOld && document.readyState == 'complete'", "args": []});
        wait_for("the next page", || {
            self.session.send("POST", "/execute/sync", &script.to_string()).json()["value"] == true
        });
        self
    }

    /// The first link or button with this text.
    #[track_caller]
    pub fn follow(&self, label: &str) -> &Self {
        let element =
            self.find(&format!("//*[self::a or self::button][normalize-space() = '{label}']"));
        self.leave_by(|| drop(self.call(&format!("{element}/click"), json!({}))))
    }

    #[track_caller]
    pub fn unfold(&self, label: &str) -> &Self {
        self.call(
            &format!("{}/click", self.find(&format!("//summary[starts-with(., '{label}')]"))),
            json!({}),
        );
        self
    }

    /// The field whose label starts so.
    #[track_caller]
    pub fn fill(&self, label: &str, value: &str) -> &Self {
        let field = self.find(&format!("//label[starts-with(., '{label}')]/*"));
        self.call(&format!("{field}/value"), json!({"text": value}));
        self
    }

    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.call(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    pub fn sign_in(&self, token: &str) -> &Self {
        self.fill("A statekeep token", token).follow("Sign in with the token")
    }

    pub fn text(&self) -> String {
        text(&self.evaluate("return document.body.innerText"))
    }

    #[track_caller]
    pub fn says(&self, part: &str) -> &Self {
        assert_has(&self.text(), part);
        self
    }

    pub fn buttons(&self) -> Value {
        self.evaluate(
            "return [...document.querySelectorAll('main button')].map(it => it.textContent)",
        )
    }

    /// What axe-core finds, at any level, and whether the page is wider than the screen.
    pub fn flaws(&self) -> Vec<String> {
        let axe =
            std::fs::read_to_string(tool("axe-core/node_modules/axe-core/axe.min.js")).unwrap();
        self.devtools("Runtime.evaluate", json!({"expression": format!("{axe};0")}));
        let mut flaws: Vec<String> =
            serde_json::from_value(self.call("/execute/async", json!({"script": AXE, "args": []})))
                .unwrap();
        if self.evaluate("return document.documentElement.scrollWidth > innerWidth") == true {
            flaws.push("it scrolls sideways".into());
        }
        flaws
    }

    pub fn screenshot(&self, file: &Path) {
        let size = self.evaluate("return [innerWidth, document.documentElement.scrollHeight]");
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let shot = self.devtools(
            "Page.captureScreenshot",
            json!({"clip": clip, "captureBeyondViewport": true}),
        );
        std::fs::write(file, BASE64_STANDARD.decode(text(&shot["data"])).unwrap()).unwrap();
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.session.request("DELETE", "").send();
    }
}
