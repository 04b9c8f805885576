// Show the item under the pointer, and mark its dot on both maps. Its text is only ever set as text.
const items = JSON.parse(document.getElementById("mapped").textContent);
const tip = document.getElementById("tip");
const maps = [...document.querySelectorAll("svg.map")];
const dots = maps.map((map) => [...map.querySelectorAll("circle")]);
const REACH = 24; // pixels, so that a finger can hit a dot

function nearestDot(event) {
  const map = event.target.closest("svg.map");
  if (!map) return -1;
  const thumbnail = event.target.closest("[data-place]");
  if (thumbnail) return Number(thumbnail.dataset.place);
  const box = map.getBoundingClientRect();
  const gaps = dots[maps.indexOf(map)].map((dot) =>
    Math.hypot(
      box.left + (dot.cx.baseVal.value * box.width) / 100 - event.clientX,
      box.top + (dot.cy.baseVal.value * box.height) / 100 - event.clientY,
    ),
  );
  const least = Math.min(...gaps);
  return least <= REACH ? gaps.indexOf(least) : -1;
}

function show(event) {
  const number = nearestDot(event);
  document.querySelectorAll(".lit").forEach((dot) => dot.classList.remove("lit"));
  tip.hidden = number < 0;
  if (tip.hidden) return;
  dots.forEach((each) => each[number].classList.add("lit"));
  document.querySelectorAll(`[data-place="${number}"] rect`).forEach((each) => each.classList.add("lit"));
  const item = items[number];
  const image = tip.querySelector("img");
  image.hidden = !item.image;
  if (item.image) image.src = `data:image/jpeg;base64,${item.image}`;
  tip.querySelector("p").textContent = item.text;
  tip.querySelector("b").textContent = item.label;
  tip.querySelector("span").textContent = item.id === item.text ? "" : `id ${item.id}`;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const above = event.clientY - tip.offsetHeight - 16;
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, room))}px`;
  tip.style.top = `${window.scrollY + (above < 0 ? event.clientY + 20 : above)}px`;
}

document.addEventListener("pointermove", show);
document.addEventListener("pointerdown", show);
