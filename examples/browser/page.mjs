import { load } from "./waves.mjs";

const [canvas, wavelength, calm, status] = ["tank", "wavelength", "calm", "status"].map((id) => document.getElementById(id));
const { args, results, shapes, call } = await load();

// The state was donated, so each call updates it where it is. The canvas reads the pixels where they are, too.
const pixels = results.result_pixels;
[canvas.height, canvas.width] = shapes.result_pixels;
const image = new ImageData(new Uint8ClampedArray(pixels.buffer, pixels.byteOffset, pixels.byteLength), canvas.width);

function touch(event) {
  const scale = canvas.width / canvas.clientWidth;
  if (event.buttons) args.finger.set([event.offsetX * scale, event.offsetY * scale, event.type === "pointerdown" ? 3 : 0.7]);
}
canvas.addEventListener("pointerdown", touch);
canvas.addEventListener("pointermove", touch);
calm.addEventListener("click", () => [args.height, args.velocity].forEach((array) => array.fill(0)));

let milliseconds;
function draw() {
  args.wavelength[0] = wavelength.valueAsNumber;
  const start = performance.now();
  call();
  const elapsed = performance.now() - start;
  milliseconds = 0.98 * (milliseconds ?? elapsed) + 0.02 * elapsed;
  args.finger.fill(0);
  canvas.getContext("2d").putImageData(image, 0, 0);
  status.textContent = `${milliseconds.toFixed(1)} ms a frame`;
  requestAnimationFrame(draw);
}
requestAnimationFrame(draw);
