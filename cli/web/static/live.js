// Keeps the parts of a page that are marked `data-live` current. Every page works without it.
"use strict";

const PAUSE_MS = 2000;

function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (parts.length === 0) return;
  if (document.hidden) return void setTimeout(refresh, PAUSE_MS);
  const address = new URL(location.href);
  address.searchParams.set("live", "1");
  // Unlike fetch, this gives a parsed document without a string passing through an HTML sink.
  const request = new XMLHttpRequest();
  request.open("GET", address);
  request.responseType = "document";
  request.timeout = 30000;
  request.onloadend = () => {
    let stale = false;
    for (const part of parts) {
      const fresh = request.status === 200 && request.response?.getElementById(part.id);
      if (!fresh) stale = true;
      else if (!fresh.isEqualNode(part)) part.replaceWith(fresh);
    }
    document.getElementById("stale").hidden = !stale;
    setTimeout(refresh, PAUSE_MS);
  };
  request.send();
}

setTimeout(refresh, PAUSE_MS);
