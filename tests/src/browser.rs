//! Real headless Chromium, driven over WebDriver.

use std::{fs, net::TcpStream, path::Path, process::Stdio, thread::sleep, time::Duration};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction},
    elements::Element,
};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::unistd::geteuid;
use serde_json::{Value, json};

use crate::{Http, Machine, Shell, block_on, free_address, text, wait_for, wait_until};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1000";

pub struct Browser {
    client: Client,
    driver: std::process::Child,
    driver_address: String,
    _home: Machine,
}

impl Browser {
    pub fn start(flags: &str) -> Self {
        let find = |names: &[&str]| names.iter().find_map(|name| which::which(name).ok()).expect(names[0]);
        let (home, address) = (Machine::default(), free_address());
        // Debian's `chromium` is a script, which needs the system's own tools.
        let mut driver = home.with("PATH", "/usr/bin:/bin").command(find(&["chromedriver"]));
        let driver = driver.arg(format!("--port={}", &address[10..])).stdout(Stdio::null()).spawn().unwrap();
        wait_until("chromedriver to listen", || TcpStream::connect(&address).is_ok());

        let arguments = FLAGS
            .split(' ')
            .chain(flags.split_whitespace())
            .chain(geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": find(&["chromium", "chromium-browser", "google-chrome"]), "args": arguments.collect::<Vec<_>>()});
        let capabilities = [("goog:chromeOptions".to_owned(), options)].into_iter().collect();
        let client = block_on(
            ClientBuilder::new(HttpConnector::new())
                .capabilities(capabilities)
                .connect(&format!("http://{address}")),
        );
        Self { client: client.unwrap(), driver, driver_address: address, _home: home }
    }

    /// Logged in as the person whose terminal this is.
    pub fn of(person: &Shell) -> Self {
        let browser = Self::start("");
        browser.go(text(&person.ok("console")["url"]));
        browser
    }

    /// An address, or a path on the site that it is at. It waits for the console's script to fill the page in.
    pub fn go(&self, address: &str) {
        block_on(self.client.goto(address)).unwrap();
        self.until("!document.querySelector('#app[aria-busy]')");
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap()
    }

    #[track_caller]
    pub fn until(&self, expression: &str) {
        wait_until(expression, || self.eval(&format!("Boolean({expression})")) == true);
    }

    /// Waits until these words can be seen in an element that matches `selector`.
    #[track_caller]
    pub fn sees(&self, selector: &str, words: &str) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!("[...document.querySelectorAll({selector})].some(it => it.checkVisibility() && (it.innerText ?? it.textContent).includes({words}))"));
    }

    #[track_caller]
    fn find(&self, locator: Locator) -> Element {
        wait_for(&format!("{locator:?}"), || block_on(self.client.find(locator)).ok())
    }

    /// The first link, button or menu with these words that can be used.
    #[track_caller]
    fn control(&self, words: &str) -> Element {
        self.find(Locator::XPath(&format!(
            "//main//*[self::a or self::button or self::summary or self::label][normalize-space() = '{words}']
               [not(@disabled or @data-settling)][not(ancestor::form/parent::details[not(@open)])]"
        )))
    }

    /// Does to a control what `act` does, and again for as long as the page says that the control had just changed.
    #[track_caller]
    fn insist(&self, words: &str, act: impl Fn(Element)) {
        wait_until(&format!("a click on {words} to be taken"), || {
            self.eval("document.getElementById('toast')?.replaceChildren()");
            act(self.control(words));
            self.eval("document.getElementById('toast')?.textContent.includes('had just changed')") != true
        });
    }

    #[track_caller]
    pub fn click(&self, words: &str) {
        self.insist(words, |control| block_on(control.click()).unwrap());
    }

    /// Two real clicks, 150 ms apart; and one more at the instant at which a redraw puts another button under the pointer.
    #[track_caller]
    pub fn double_click(&self, words: &str) {
        self.insist(words, |control| {
            self.point_at(words);
            self.eval(
                "document.addEventListener('click', ({target, clientX, clientY}) => new MutationObserver((_, self) => {
                     const other = document.elementFromPoint(clientX, clientY)?.closest('button');
                     if (!other || other === target) return;
                     self.disconnect();
                     other.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true, detail: 1}));
                     document.getElementById('toast').replaceChildren();
                 }).observe(document.getElementById('app'), {childList: true, subtree: true}), {once: true})",
            );
            let middle = "const box = arguments[0].getBoundingClientRect();
                          return [box.x + box.width / 2, box.y + box.height / 2]";
            let place = block_on(self.client.execute(middle, vec![json!(control)])).unwrap();
            self.counted_click(&place, 1);
            sleep(Duration::from_millis(150));
            self.counted_click(&place, 2);
        });
    }

    /// A desktop counts clicks as the mouse makes them. WebDriver counts them as the page takes them, so on a busy machine
    /// its double click becomes two single ones.
    fn counted_click(&self, place: &Value, count: u32) {
        let session = block_on(self.client.session_id()).unwrap().unwrap();
        let driver = Http::to(&format!("http://{}/session/{session}/goog/cdp/execute", self.driver_address));
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": count});
            let command = json!({"cmd": "Input.dispatchMouseEvent", "params": event});
            block_on(driver.client.post(&driver.site).json(&command).send())
                .unwrap()
                .error_for_status()
                .unwrap();
        }
    }

    /// Rests the pointer on a control.
    #[track_caller]
    pub fn point_at(&self, words: &str) {
        let element = self.control(words);
        block_on(
            self.client.execute("arguments[0].scrollIntoView({block: 'nearest'})", vec![json!(element)]),
        )
        .unwrap();
        self.mouse([PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 }]);
    }

    /// Wherever the pointer is.
    pub fn click_here(&self) {
        self.mouse([
            PointerAction::Down { button: MOUSE_BUTTON_LEFT },
            PointerAction::Up { button: MOUSE_BUTTON_LEFT },
        ]);
    }

    fn mouse(&self, actions: impl IntoIterator<Item = PointerAction>) {
        let actions = actions.into_iter().fold(MouseActions::new("mouse".to_owned()), MouseActions::then);
        block_on(self.client.perform_actions(actions)).unwrap();
    }

    /// Saves a picture of the window in `target/screenshots`.
    pub fn screenshot(&self, name: &str) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/screenshots");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{name}.png")), block_on(self.client.screenshot()).unwrap()).unwrap();
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, words: &str) {
        block_on(self.find(Locator::Css(selector)).send_keys(words)).unwrap();
    }

    /// Types wherever the focus is.
    pub fn press(&self, keys: &str) {
        block_on(async { self.client.active_element().await?.send_keys(keys).await }).unwrap();
    }

    pub fn resize(&self, width: u32, height: u32) {
        block_on(self.client.set_window_size(width, height)).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        block_on(self.client.clone().close()).ok();
        self.driver.kill().and_then(|()| self.driver.wait()).ok();
    }
}
