// Each lesson's answer, and whether it has been solved, in the browser's storage.

const keyOf = (lesson) => `warpsift/lessons/${lesson}`;

// A browser may refuse storage, and the course then works without it.
export function progressOf(lesson) {
  try {
    return JSON.parse(localStorage.getItem(keyOf(lesson))) ?? {};
  } catch {
    return {};
  }
}

export function keepProgress(lesson, change) {
  try {
    localStorage.setItem(keyOf(lesson), JSON.stringify({ ...progressOf(lesson), ...change }));
    return true;
  } catch {
    return false;
  }
}
