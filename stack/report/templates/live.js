const renderedVersion = document.currentScript.dataset.version;

async function pollVersion() {
  const version = await fetch("/version").then((response) => response.text(), () => renderedVersion);
  if (version === renderedVersion) setTimeout(pollVersion, 150);
  else location.reload();
}
pollVersion();
