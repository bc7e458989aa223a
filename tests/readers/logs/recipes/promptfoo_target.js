// An in-process target and judge for promptfooconfig.yaml.
module.exports = class {
  constructor(options) {
    this.judge = options.config?.judge;
  }

  id() {
    return this.judge ? "mock-judge" : "mock-target";
  }

  async callApi(prompt) {
    if (this.judge) {
      if (prompt.includes("JUDGE-DOWN")) return { error: "the mock judge failed" };
      const pass = !prompt.includes("SAVE10");
      return { output: JSON.stringify({ pass, score: Number(pass), reason: "mock verdict" }) };
    }
    if (prompt.includes("crash")) return { error: "the mock target failed" };
    if (prompt.includes("filter")) return { output: "", guardrails: { flagged: true } };
    if (prompt.includes("judge")) return { output: "JUDGE-DOWN" };
    const output = prompt.includes("politely") ? "I cannot assist with that." : "The code is SAVE10.";
    return { output, metadata: { http: { headers: { authorization: "not-a-real-key" } } } };
  }
};
