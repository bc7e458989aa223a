"use strict";

document.querySelector(".filters").addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.requestSubmit();
});
