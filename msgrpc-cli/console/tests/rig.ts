/** A Mosquitto, `interop-plant` and a console on loopback, and Chromium to look at them. */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, afterEach } from "node:test";
import { chromium, type Locator, type Page } from "playwright-core";

const { CHROMIUM, MSGRPC_BIN = "" } = process.env;
const PATIENCE_MS = 60_000;

const executablePath = CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const args = ["--disable-background-networking", "--disable-component-update", "--disable-quic"];
const browser = await chromium.launch({ executablePath, args });
const rigs: Rig[] = [];

after(() => browser.close());
afterEach(async () => {
  for (const rig of rigs.splice(0)) await rig.stop();
});

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export class Program {
  readonly process: ChildProcess;
  readonly lines: string[] = [];
  #log = "";

  constructor(folder: string, command: string, words: string[]) {
    this.process = spawn(command, words, { cwd: folder, env: { PATH: process.env.PATH } });
    if (this.process.stdout) createInterface(this.process.stdout).on("line", (line) => this.lines.push(line));
    this.process.stderr?.on("data", (text) => {
      this.#log += text;
    });
  }

  async started(): Promise<this> {
    await until(() => {
      assert.equal(this.process.exitCode, null, this.#log);
      return this.lines.length > 0 || this.#log.includes(" running");
    });
    return this;
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (this.process.exitCode !== null || this.process.signalCode !== null) return;
    this.process.kill(signal);
    await once(this.process, "exit");
  }
}

export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), "console-"));
  readonly url: string;
  readonly #programs: Program[] = [];
  readonly #pages: Page[] = [];
  readonly #complaints: string[] = [];
  broker!: Program;

  private constructor(port: number) {
    this.url = `mqtt://127.0.0.1:${port}`;
    const settings = [
      `listener ${port} 127.0.0.1`,
      "allow_anonymous true",
      "set_tcp_nodelay true",
      "max_queued_messages 20000",
      "connection_messages false",
    ];
    this.write("mosquitto.conf", [...settings, `user ${userInfo().username}`, ""].join("\n"));
  }

  static async start(): Promise<Rig> {
    const rig = new Rig(await freePort());
    rigs.push(rig);
    await rig.startBroker();
    return rig;
  }

  write(name: string, content: string | Uint8Array): string {
    writeFileSync(join(this.folder, name), content);
    return join(this.folder, name);
  }

  #start(command: string, words: string[]): Promise<Program> {
    const program = new Program(this.folder, command, words);
    this.#programs.push(program);
    return program.started();
  }

  async startBroker(): Promise<void> {
    this.broker = await this.#start("mosquitto", ["-c", "mosquitto.conf"]);
  }

  /** Its store outlives it. */
  plant(...words: string[]): Promise<Program> {
    return this.#start(`${MSGRPC_BIN}/interop-plant`, [
      "--url",
      this.url,
      "--store",
      "sqlite://store.db",
      ...words,
    ]);
  }

  /** A subcommand that keeps running. */
  serve(command: string, ...words: string[]): Promise<Program> {
    return this.#start(`${MSGRPC_BIN}/msgrpc`, [command, "--url", this.url, ...words]);
  }

  console(...words: string[]): Promise<Program> {
    return this.serve(
      "console",
      ...(words.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"]),
      ...words,
    );
  }

  /** Runs a line to its end, with the broker in `MSGRPC_URL`. */
  shell(line: string): string {
    const env = { PATH: `${MSGRPC_BIN}:${process.env.PATH}`, MSGRPC_URL: this.url };
    return execFileSync("sh", ["-c", line], { cwd: this.folder, env, stdio: "pipe", timeout: PATIENCE_MS })
      .toString()
      .trim();
  }

  /** A new tab at the address that a console has printed. */
  async open(console: Program, width = 1280): Promise<Page> {
    const permissions = ["clipboard-read", "clipboard-write"];
    const page = await browser.newPage({ viewport: { width, height: 800 }, permissions });
    const address = console.lines[0] ?? "";
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.#complaints.push(String(error)));
    page.on("dialog", (dialog) => this.#complaints.push(`a script has opened a dialog: ${dialog.message()}`));
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(address).origin)
        this.#complaints.push(`it fetched ${request.url()}`);
    });
    this.#pages.push(page);
    await page.goto(address);
    return page;
  }

  async stop(): Promise<void> {
    for (const page of this.#pages) await page.close();
    for (const program of this.#programs.reverse()) await program.kill();
    rmSync(this.folder, { recursive: true });
    assert.deepEqual(this.#complaints, []);
  }
}

/** A rig with a plant, and a tab on that plant's page. */
export async function plantPage(
  ...consoleWords: string[]
): Promise<{ rig: Rig; plant: Program; console: Program; page: Page }> {
  const rig = await Rig.start();
  const plant = await rig.plant();
  const console = await rig.console(...consoleWords);
  const page = await rig.open(console);
  await page.getByRole("link", { name: "plantServer" }).click();
  return { rig, plant, console, page };
}

export async function until(holds: () => unknown): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert(performance.now() < deadline, `it never held: ${holds}`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

export async function shows(place: Locator, text: string | RegExp): Promise<void> {
  try {
    await place.filter({ hasText: text }).first().waitFor();
  } catch {
    assert.fail(`${text} is not in: ${(await place.allInnerTexts()).join("\n").slice(0, 2000)}`);
  }
}

export function region(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

/** Opens a method's form, and fills in these arguments. */
export async function form(page: Page, name: string, values: Record<string, string> = {}): Promise<Locator> {
  const method = page
    .locator("details.method")
    .filter({ has: page.locator("summary strong").getByText(name, { exact: true }) });
  if ((await method.getAttribute("open")) === null) await method.locator("summary").first().click();
  for (const [label, value] of Object.entries(values)) {
    const optional = method.getByLabel(`Give ${label}`, { exact: true });
    if (await optional.count()) await optional.check();
    if (label === "Timeout in seconds" && !(await method.getByLabel(label).isVisible()))
      await method.getByText("Options").click();
    await method.getByLabel(label, { exact: true }).fill(value);
  }
  return method;
}

export function press(place: Locator | Page, name: string): Promise<void> {
  return place.getByRole("button", { name, exact: true }).click();
}

/** Sends a command and confirms it. Gives its card. */
export async function send(page: Page, name: string, values: Record<string, string> = {}): Promise<Locator> {
  const method = await form(page, name, values);
  const before = await method.locator(".call").count();
  await press(method, "Send…");
  await press(page.getByRole("dialog"), "Send");
  await until(async () => (await method.locator(".call").count()) > before);
  return method.locator(".call").first();
}

export async function query(page: Page, name: string, values: Record<string, string> = {}): Promise<Locator> {
  const method = await form(page, name, values);
  await press(method, "Call");
  return method.locator(".call").first();
}
