//! What the board offers. The same app serves both wires, and would run unchanged on a PC.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use mcploop_core::{App, Context, Handler, Json, NoArguments, Reply, Result, Tool};
use serde::Deserialize;

use crate::{board, heap};

#[derive(Deserialize)]
struct SetLed {
    led: u8,
    on: bool,
}

#[derive(Deserialize)]
struct Flash {
    led: u8,
    ms: u16,
}

// Written out, since deriving a schema would link a generator of them.
const SET_LED: &str = r#"{"type":"object","required":["led","on"],"properties":{
    "led":{"type":"integer","minimum":0,"maximum":7},"on":{"type":"boolean"}}}"#;
const FLASH: &str = r#"{"type":"object","required":["led","ms"],"properties":{
    "led":{"type":"integer","minimum":0,"maximum":7},"ms":{"type":"integer","maximum":65535}}}"#;
const NO_ARGUMENTS: &str = r#"{"type":"object"}"#;

/// The tools.
#[inline(never)]
pub fn app() -> App {
    App::new("board", "1.0.0")
        .with_tool(
            Tool::with_schema("set_led", "Switches one of the eight LEDs", schema(SET_LED)),
            Handler::inline(|_, SetLed { led, on }| switch(led, on)),
        )
        .with_tool(
            Tool::with_schema("flash", "Lights an LED for some milliseconds", schema(FLASH)),
            Handler::deferred(flash),
        )
        .with_tool(
            Tool::with_schema("status", "Reads the LEDs, uptime and memory", schema(NO_ARGUMENTS))
                .read_only(true),
            Handler::inline(|_, NoArguments| Ok(status())),
        )
}

fn schema(text: &str) -> Json {
    let Ok(schema) = text.parse() else { panic!("a schema is not JSON") };
    schema
}

fn switch(led: u8, on: bool) -> Result<String> {
    let bit = 1_u8.checked_shl(led.into()).ok_or("`led` must be from 0 to 7")?;
    board::set_leds(if on { board::leds() | bit } else { board::leds() & !bit });
    Ok(format!("LED {led} is {}", if on { "on" } else { "off" }))
}

/// A tool that waits sets a timer, and the board serves other calls meanwhile.
fn flash(cx: &mut Context<'_>, Flash { led, ms }: Flash, reply: Reply<String>) {
    if let Err(error) = switch(led, true) {
        return reply.send(Err(error));
    }
    cx.when_cancelled(move |_| drop(switch(led, false)));
    cx.after(Duration::from_millis(ms.into()), move |_| reply.send(switch(led, false)));
}

fn status() -> String {
    let (leds, uptime, heap) = (board::leds(), board::now().as_micros() / 1000, heap::peak());
    let status = format!("leds={leds:08b} uptime_ms={uptime} heap_peak={heap}");
    match board::stack_peak() {
        Some(stack) => format!("{status} stack_peak={stack}"),
        None => status,
    }
}
