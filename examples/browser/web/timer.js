// A hidden tab gets no animation frames and slow timers, but its worker's timers keep their pace.
// Each answer asks for the next, so none pile up for a page that is busy.
onmessage = () => setTimeout(() => postMessage(null), 10);
