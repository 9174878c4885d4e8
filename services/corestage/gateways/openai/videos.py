"""`/v1/videos`: each is a detached job."""

from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, Literal

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.openai.parameters import Parameters
from corestage.gateways.openai.rendering import Rendering
from corestage.jobs.runner import Jobs
from corestage.orchestrator.catalogue import Catalogue
from corestage.records.info import public_name
from corestage.records.job import Job

_FORMAT = "mp4"


class _Video(Rendering):
    input_reference: UploadFile | None = None
    seconds: float | None = None
    num_frames: int | None = None
    fps: int | None = None


class _Page(Parameters):
    after: str = ""
    limit: int = Field(default=20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


@dataclass(frozen=True)
class Videos:
    catalogue: Catalogue
    jobs: Jobs

    async def create(self, http: Request) -> Response:
        asked = await _Video.of(http)
        request = asked.request(
            format=_FORMAT, **asked.model_dump(include={"seconds", "num_frames", "fps"})
        )
        chain = self.catalogue.chain(asked.find(self.catalogue, "generate", "video/mp4"), request)
        inputs = asked.inputs(filter(None, [asked.input_reference]))
        return JSONResponse(self._video(await self.jobs.submit(chain, inputs)))

    async def retrieve(self, http: Request) -> Response:
        return JSONResponse(self._video(await self.jobs.get(http.path_params["id"])))

    async def list(self, http: Request) -> Response:
        page = await _Page.of(http)
        jobs = [job for job in await self.jobs.all() if job.options.get("format") == _FORMAT]
        jobs = jobs[:: -1 if page.order == "desc" else 1]
        if page.after:
            jobs = [*dropwhile(lambda job: job.id != page.after, jobs)][1:]
        data = [*map(self._video, jobs[: page.limit])]
        ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
        more = len(jobs) > page.limit
        return JSONResponse({"object": "list", "data": data, "has_more": more} | ends)

    async def delete(self, http: Request) -> Response:
        job = await self.jobs.delete(http.path_params["id"])
        return JSONResponse({"id": job.id, "object": "video.deleted", "deleted": True})

    async def content(self, http: Request) -> Response:
        if http.query_params.get("variant", "video") != "video":
            raise BadParameter("variant", 'this server can honour only "video"')
        job = await self.jobs.finished(http.path_params["id"])
        return FileResponse(self.jobs.store.result(job), media_type=job.mime_type)

    def _video(self, job: Job) -> dict[str, Any]:
        steps, asked = job.progress, job.options
        share = steps.done / steps.total if steps and steps.total else 0
        status = {"running": "in_progress" if share else "queued", "done": "completed"}
        error = {"code": job.state, "message": job.error or "it was cancelled"}
        return {
            "id": job.id,
            "object": "video",
            "model": public_name(job.model),
            "prompt": job.prompt,
            "status": status.get(job.state, "failed"),
            "progress": 100 if job.state == "done" else int(99 * share),
            "created_at": int(job.created_seconds),
            "completed_at": int(job.ended_seconds) or None,
            "expires_at": int(self.jobs.store.expiry(job)) if job.ended_seconds else None,
            "size": "x".join(filter(None, map(asked.get, ("width", "height")))) or "auto",
            "seconds": asked.get("seconds", "auto").removesuffix(".0"),
            "error": None if job.state in status else error,
        }
