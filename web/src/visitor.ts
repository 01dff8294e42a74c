/** The library's messages speak to users of the command line. A visitor has boxes and fields for the same. */

const REWORDINGS: [RegExp, string][] = [
  [/(give|name) (its file|it) with --source/g, "add $2"],
  [/the training script with --source for what that imports/g, "the folder with the training script"],
  [/--source adds a folder/g, "Add the folder that holds it"],
  [/(name|supply) it with --fact \w+=\w+/gi, "$1 it below"],
  [/Supply it with --fact\./g, "Add the command that started it."],
  [/give it with `--good`/g, "tick “Worked”"],
  [/name (the [a-z ]+), or start the job with `whyoom run`/g, "add $1"],
  [/Name (the [a-z ]+), or start the job with `whyoom run`/g, "Add $1, or its command"],
  [/ To compare many jobs, use `whyoom triage`\./g, ""],
  [/`whyoom triage` reads a zip of logs/g, "unpack a zip of logs first"],
  [/ \(`whyoom rules facts` lists them\)/g, ""],
];

export function forVisitor(message: string): string {
  return REWORDINGS.reduce((text, [phrase, other]) => text.replace(phrase, other), message);
}

/** The facts that a message asks for. */
export function factsWanted(message: string): string[] {
  return [...message.matchAll(/--fact (\w+)=/g)].flatMap(([, name]) => name ?? []);
}

/** A line of advice as a visitor can run it, unless the page itself does that job. */
export function commandForVisitor(command: string): string | undefined {
  const own = command.replace("| whyoom --tee", "| tee crash.log");
  return /(^|\| )whyoom /.test(own) ? undefined : own;
}
