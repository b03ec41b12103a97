//! A TCP relay on loopback that can be slow, lose replies, or be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Clear,
    /// The round trip takes this much longer.
    #[allow(dead_code, reason = "the benchmarks use it")]
    Latency(Duration),
    /// Both ways go a little at a time.
    Trickle,
    /// A request gets through, and the connection ends in place of its reply.
    LoseReplies,
    Down,
}

#[derive(Clone)]
pub struct Link {
    pub address: SocketAddr,
    weather: Arc<Mutex<Weather>>,
}

impl Link {
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind(super::free_address()).unwrap();
        let link = Self {
            address: listener.local_addr().unwrap(),
            weather: Arc::new(Mutex::new(Weather::Clear)),
        };
        let shared = link.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(target) else { continue };
                for (from, to, is_reply) in [(&near, &far, false), (&far, &near, true)] {
                    let link = shared.clone();
                    let from = from.try_clone().unwrap();
                    let to = to.try_clone().unwrap();
                    std::thread::spawn(move || {
                        let _ = link.relay(&from, &to, is_reply);
                        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        link
    }

    pub fn set(&self, weather: Weather) {
        *self.weather.lock().unwrap() = weather;
    }

    fn relay(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        is_reply: bool,
    ) -> std::io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 20];
        let weather = || *self.weather.lock().unwrap();
        loop {
            let room = if weather() == Weather::Trickle { 512 } else { buffer.len() };
            let length = from.read(&mut buffer[..room])?;
            match weather() {
                _ if length == 0 => return Ok(()),
                Weather::Down => return Ok(()),
                Weather::LoseReplies if is_reply => return Ok(()),
                Weather::Latency(time) if is_reply => std::thread::sleep(time),
                Weather::Trickle => std::thread::sleep(Duration::from_millis(10)),
                _ => {}
            }
            to.write_all(&buffer[..length])?;
        }
    }
}
