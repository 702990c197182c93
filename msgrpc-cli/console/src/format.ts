/** Numbers and times, for people. */

export function duration(millis: number): string {
  const seconds = Math.floor(millis / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export function ago(millis: number): string {
  return millis < 1000 ? "now" : `${duration(millis)} ago`;
}

export function latency(millis: number): string {
  return `${millis < 100 ? millis.toPrecision(2) : Math.round(millis)} ms`;
}

export function timeOfDay(unixMillis: number): string {
  const time = new Date(unixMillis);
  return `${time.toTimeString().slice(0, 8)}.${String(time.getMilliseconds()).padStart(3, "0")}`;
}

export function counts(byName: Record<string, number>): string {
  return Object.entries(byName)
    .map(([name, count]) => `${count} ${name}`)
    .join(", ");
}

/** `undefined` for what is not JSON, such as a value that was cut short. */
export function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
