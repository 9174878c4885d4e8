// node round_trip.js HOST:PORT TEXT: speaks the text, and prints what the server hears in it.

import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const [server, text] = process.argv.slice(2);
const includeDirs = [fileURLToPath(new URL("../../protos", import.meta.url))];
const protos = grpc.loadPackageDefinition(loadSync("corestage/v1/orchestrator.proto", { includeDirs }));
const client = new protos.corestage.v1.OrchestratorService(server, grpc.credentials.createInsecure());

const speaking = client.speak();
const listening = client.transcribe();
speaking.end({ start: { params: { seed: 1 } }, text: { text } });
for await (const { audio } of speaking) if (audio) listening.write({ audio });
listening.end();
for await (const { segment } of listening) if (segment) console.log(segment.text);
client.close();
