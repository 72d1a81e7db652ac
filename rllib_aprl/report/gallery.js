// Each menu offers only what exists, given the choices in the menus before it.
const menus = [...document.querySelectorAll("#gallery select")];
const figures = [...document.querySelectorAll("#gallery figure")];

function choose() {
  let shown = figures;
  for (const menu of menus) {
    const values = [...new Set(shown.map((figure) => figure.dataset[menu.name]))];
    const chosen = values.includes(menu.value) ? menu.value : values[0];
    menu.replaceChildren(...values.map((value) => new Option(value, value, false, value === chosen)));
    shown = shown.filter((figure) => figure.dataset[menu.name] === chosen);
  }
  for (const figure of figures) {
    figure.hidden = !shown.includes(figure);
    if (figure.hidden) figure.querySelector("video").pause();
  }
}

if (menus.length) {
  document.querySelector("#gallery .menus").hidden = false;
  menus.forEach((menu) => menu.addEventListener("change", choose));
  choose();
}
